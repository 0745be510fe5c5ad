// The page's one state, and what follows from it. Nothing here touches the screen or the network.
import { isNamedIn, roleOptions, withRole } from "./roles.js";

const DEFAULT_ALPHA = "0.025";
const SERIES_ALPHA = "0.001";
// From each setting that says how the file is read to its option.
const READING = {
  sheet: "sheet",
  header: "header",
  decimal: "decimal",
  skip_rows: "skip_rows",
  delimiter: "delimiter",
  encoding: "encoding",
  names: "columns",
};

// What belongs to one file, and is dropped with it.
export const blank = () => ({
  file: null, // { name, bytes }, the bytes being a promise.
  choices: {}, // The settings that the user has made. The others follow the preview.
  roles: new Map(), // Likewise for columns: from a name to its role.
  preview: null, // The first rows, and the `reading` options that gave them.
  report: null,
  phase: "empty", // Then "running", and "shown" or "failed". While it runs, `report` is the previous one.
  name: "",
  problem: null,
  taken: null, // The name that the user is asked about before its model is replaced.
  saved: null,
});

export const state = { ...blank(), key: "", format: "xlsx", task: null };

const listeners = [];
export const subscribe = (listener) => listeners.push(listener);

export function update(changes) {
  Object.assign(state, changes);
  for (const listener of listeners) listener(state);
}

// What every control shows, and every request sends. A choice of a column that is gone waits for its return.
export function settingsOf({ choices, preview }) {
  const names = ["", preview?.time, preview?.machines, ...(preview?.columns ?? []).map((column) => column.name)];
  const chosen = (setting, likely) => (setting in choices && names.includes(choices[setting]) ? choices[setting] : likely) ?? "";
  const series = Boolean(choices.series);
  return {
    ...choices,
    series,
    id: chosen("id", preview?.id),
    group_by: chosen("group_by", series ? preview?.machines : ""),
    time: series ? chosen("time", preview?.time) : "",
    method: series ? "" : choices.method,
    alpha: choices.alpha ?? (series ? SERIES_ALPHA : DEFAULT_ALPHA),
  };
}

export function columnsOf(state) {
  const settings = settingsOf(state);
  return (state.preview?.columns ?? []).map((column) => withRole(column, state.roles.get(column.name), settings));
}

export const alphaOf = (state) => Number(settingsOf(state).alpha.replace(",", "."));

// A comma between two digits is a decimal mark, as in -99,9.
export const codesIn = (text = "") =>
  text
    .split(/;|,(?!\d)|(?<!\d),/)
    .map((code) => code.trim())
    .filter(Boolean);

export const readingOf = ({ choices }) => ({
  ...Object.fromEntries(Object.entries(READING).map(([setting, option]) => [option, choices[setting]?.trim()])),
  missing: codesIn(choices.missing),
  transpose: Boolean(choices.transpose),
});

export const isPreviewCurrent = (state) => JSON.stringify(state.preview?.reading) === JSON.stringify(readingOf(state));

const namesOfRole = (state, role, setting) =>
  columnsOf(state)
    .filter((column) => column.role === role && isNamedIn(setting, column.name))
    .map((column) => column.name);

// The options of the report, the downloads, the model and its curl line.
export function optionsOf(state) {
  const { id, group_by, time, series, method } = settingsOf(state);
  const roles = roleOptions(columnsOf(state));
  const fit = { ...readingOf(state), ...roles, method, alpha: alphaOf(state), group_by, time, series };
  // The service would part the machines by itself, unless it is not to see their column.
  const { machines } = state.preview;
  if (series && machines && !group_by) fit.exclude.push(...namesOfRole(state, "none", machines));
  // A fit takes no id, and the user's own table would get that column twice.
  const withoutId = { ...fit, exclude: [...fit.exclude, ...namesOfRole(state, "id", id)] };
  const source = state.file.name;
  // The options for reading this file do not suit a new row. A series needs a stream, to remember the rows before.
  const score = { id, stream: series ? "live" : "" };
  return { report: { ...fit, id, source }, table: { ...withoutId, source, lines: true }, fit: withoutId, score };
}

// The preview's example as a record, with the cells that the model takes. The items of a list get its mean.
export function exampleRow(model, state) {
  const { id, time } = settingsOf(state);
  const settings = [id, time, model.group_by ?? "", ...(model.categories ?? [])];
  const row = new Map(model.features.map((name, at) => [name, model.mean?.[at] ?? 0]));
  for (const { name, text, number } of state.preview.columns) {
    if (row.has(name)) row.set(name, number);
    else if (model.context?.includes(name)) row.set(name, number ?? text);
    else if (settings.some((setting) => isNamedIn(setting, name))) row.set(name, text);
  }
  return Object.fromEntries(row);
}
