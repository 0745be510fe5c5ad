// What the user can do. Every change begins a new run, which makes the report; downloads and models wait for it.
import { Problem, curlLine, post } from "./client.js";
import { problemOf } from "./messages.js";
import { MODEL_NAME, modelNameOf, stemOf } from "./names.js";
import { hasMeasurement } from "./roles.js";
import {
  alphaOf,
  blank,
  columnsOf,
  exampleRow,
  isPreviewCurrent,
  optionsOf,
  readingOf,
  settingsOf,
  state,
  update,
} from "./state.js";

const TYPING_MS = 300; // Longer than the usual gap between keystrokes.
const SUFFIXES = { all: "with-flags", flagged: "flagged", normal: "cleaned" };
let run = null;

function fail(error, again, changes = {}) {
  update({ ...changes, problem: { ...problemOf(error, state.key), retry: again } });
}

function begin(changes = {}, delay = 0) {
  run?.controller.abort();
  update({ problem: null, taken: null, saved: null, ...changes, phase: "running" });
  const controller = new AbortController();
  run = { controller, finished: analyse(controller.signal, delay) };
}

// Gives whether its report is on the screen.
async function analyse(signal, delay) {
  const sending = { file: state.file, key: state.key, signal };
  const show = (changes) => {
    signal.throwIfAborted();
    update(changes);
  };
  try {
    await new Promise((resolve) => setTimeout(resolve, delay));
    signal.throwIfAborted();
    if (!isPreviewCurrent(state)) {
      const reading = readingOf(state);
      show({ preview: { ...(await (await post("preview", reading, sending)).json()), reading } });
    }
    requireSound();
    const response = await post("detect", { ...optionsOf(state).report, format: "html" }, sending);
    show({ report: await response.text(), phase: "shown" });
    return true;
  } catch (error) {
    if (!signal.aborted) fail(error, begin, { report: null, phase: "failed" });
    return false;
  }
}

function requireSound() {
  const [alpha, columns] = [alphaOf(state), columnsOf(state)];
  if (!(alpha > 0 && alpha < 1)) throw new Problem("Alpha must lie between 0 and 1. Enter a share such as 0.01.");
  if (columns.some((each) => each.allowed.includes("measurement")) && !hasMeasurement(columns)) {
    throw new Problem("No column is measured. Give at least one the role “Measurement” under “Preview”.");
  }
}

// Does one task at a time, with the file and the settings that stood when it was asked for, once they are shown.
async function whenShown(label, task) {
  if (state.task) return;
  const { controller, finished } = run;
  const { signal } = controller;
  update({ task: label, problem: null, taken: null });
  try {
    const isShown = await finished;
    signal.throwIfAborted();
    if (isShown) await task(optionsOf(state), { file: state.file, key: state.key, signal });
  } catch (error) {
    const overtaken = new Problem(`${label} was stopped, as the file or a setting changed. Press its button again.`);
    if (state.phase !== "failed") fail(error.name === "AbortError" ? overtaken : error, () => whenShown(label, task));
  }
  update({ task: null });
}

// The bytes are read once, so that a later edit of the file cannot part the downloads from the report.
// A file of the same name is a corrected one, and keeps the settings.
export function open(name, bytes) {
  const { choices, roles } = state;
  const kept = name === state.file?.name ? { choices, roles, name: state.name } : { name: modelNameOf(name) };
  begin({ ...blank(), ...kept, file: { name, bytes } });
}

export function choose(setting, value, isTyped) {
  begin({ choices: { ...state.choices, [setting]: value } }, isTyped ? TYPING_MS : 0);
}

// The id is a setting, as only one column can have that role.
export function giveRole(column, role) {
  const { choices, roles } = state;
  if (role === "id") return choose("id", column);
  const wasId = settingsOf(state).id === column;
  begin({ roles: new Map(roles).set(column, role), choices: wasId ? { ...choices, id: "" } : choices });
}

export const retry = () => state.problem.retry();

export function useKey(key) {
  update({ key });
  retry();
}

export function download(what) {
  const { format } = state;
  whenShown("The download", async ({ table }, sending) => {
    const stem = stemOf(sending.file.name);
    if (what === "report") return offer(new Blob([state.report], { type: "text/html" }), `${stem}-report.html`);
    const options = { ...table, keep: "all", rows: what, explain: what !== "normal", format };
    offer(await (await post("detect", options, sending)).blob(), `${stem}-${SUFFIXES[what]}.${format}`);
  });
}

function offer(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function save({ replace = false } = {}) {
  const name = state.name.trim();
  whenShown("Saving", async ({ fit, score }, { signal, ...sending }) => {
    if (!MODEL_NAME.test(name)) {
      throw new Problem("Begin “Model name” with a letter or digit, and use up to 64 of A to Z, 0 to 9, _ . and -.");
    }
    try {
      const shown = { ...state };
      // A save that has been sent is never aborted, as the user could not know whether it took place.
      const headers = replace ? {} : { "if-none-match": "*" };
      const model = await (await post(`models/${name}/fit`, fit, { ...sending, headers })).json();
      const saved = { name, version: model.version, source: sending.file.name, isOvertaken: signal.aborted };
      update({ saved: { ...saved, curl: curlLine(model, score, exampleRow(model, shown), sending.key) } });
    } catch (error) {
      signal.throwIfAborted();
      if (error.status !== 412) throw error;
      if (name === state.name.trim()) update({ taken: name });
    }
  });
}
