// State → screen. Users' text arrives only as text nodes and values.
import { ROLES, SET_ROLES } from "./roles.js";
import { codesIn, columnsOf, isPreviewCurrent, settingsOf } from "./state.js";

export const $ = (id) => document.getElementById(id);
const drawn = new Map();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Drawing a part anew would take away its focus, its selection and its scroll position.
function ifChanged(part, value, draw) {
  if (drawn.has(part) && drawn.get(part) === value) return;
  drawn.set(part, value);
  draw(value);
}

const write = (id, text) => ifChanged(id, text, () => ($(id).textContent = text));

function fill(control, value) {
  const property = control.type === "checkbox" ? "checked" : "value";
  if (control[property] !== value) control[property] = value;
}

export function render(state) {
  const { file, phase, task } = state;
  $("welcome").hidden = Boolean(file);
  $("work").hidden = !file;
  if (!file) return;
  document.querySelector("main").setAttribute("aria-busy", phase === "running" || Boolean(task));
  write("status", phase === "running" ? `Checking ${file.name}…` : task ? `${task} is under way…` : file.name);
  ifChanged("preview", state.preview, renderPreview);
  ifChanged("report", state.report, renderReport);
  $("report").classList.toggle("stale", phase !== "shown");
  $("rows").classList.toggle("stale", !isPreviewCurrent(state));
  renderControls(state);
  renderMessages(state);
}

function renderControls(state) {
  const settings = settingsOf(state);
  for (const control of document.querySelectorAll("[data-setting]")) fill(control, settings[control.id] ?? "");
  // A sheet that was chosen in an earlier file stays in the menu, so that the choice can be undone.
  if (settings.sheet && $("sheet").value !== settings.sheet) {
    $("sheet").add(new Option(settings.sheet, settings.sheet, false, true));
  }
  $("sheets").hidden = $("sheet").length < 3 && !settings.sheet;
  const decimal = codesIn(settings.missing).find((code) => code.includes(","));
  write("codes", decimal ? `${decimal} is one number. Part codes with semicolons.` : "");
  $("method").disabled = settings.series;
  $("time").disabled = !settings.series;
  const menus = $("rows").querySelectorAll("select");
  columnsOf(state).forEach((column, at) => renderRole(menus[at], column));

  const { phase, task, saved, name } = state;
  fill($("name"), name);
  fill($("format"), state.format);
  $("downloads").disabled = phase === "failed" || Boolean(task);
  $("save").disabled = $("downloads").disabled || (saved?.name === name.trim() && !saved.isOvertaken);
}

function renderRole(menu, { role, allowed }) {
  const offered = allowed.length ? allowed : [role];
  if (menu.dataset.offered !== offered.join()) {
    menu.dataset.offered = offered.join();
    menu.replaceChildren(...offered.map((each) => new Option(ROLES[each] ?? SET_ROLES[each], each)));
    menu.disabled = !allowed.length;
  }
  fill(menu, role);
}

function renderMessages({ problem, taken, saved, preview, choices }) {
  $("problem").hidden = !problem;
  write("problem", problem?.message ?? "");
  $("retry").hidden = !problem?.mayPass;
  $("unlock").hidden = !problem?.needsKey;
  ifChanged("cause", problem, () => {
    if (problem?.needsKey) $("key").focus();
    if (problem?.isOfFile) $("reading").open = $("settings").open = true;
  });
  $("taken").hidden = !taken;
  write("question", `A model named ${taken} exists. If you replace it, programs that use it will get this one instead.`);
  $("saved").hidden = !saved;
  if (saved) {
    const when = saved.isOvertaken ? ", as things stood before your last change" : "";
    write("version", `Saved ${saved.name} as version ${saved.version}, from ${saved.source}${when}. To score a row against it:`);
    write("curl", saved.curl);
  }
  $("curves").hidden = !preview?.holds_curves;
  $("offer").hidden = !preview?.time || "series" in choices;
  write("times", `“${preview?.time}” holds times. As a series, each row is judged by what came before it.`);
}

function renderPreview(preview) {
  const { columns = [], sheets = [], time, machines, n_rows } = preview ?? {};
  const names = columns.map((column) => column.name);
  const offer = (id, none, values) =>
    $(id).replaceChildren(new Option(none, ""), ...[...new Set(values)].map((value) => new Option(value, value)));
  offer("id", "Their number", names);
  offer("group_by", "No groups", machines ? [machines, ...names] : names);
  offer("time", "The rows’ order", time ? [time, ...names] : names);
  offer("sheet", "Automatic", sheets);

  const shape = preview && `${n_rows.toLocaleString("en")} rows, ${names.length.toLocaleString("en")} columns`;
  write("shape", preview ? `${shape}. Set their roles, or how the file is read.` : "");
  const row = (tag, contentOf) =>
    element("tr", {}, ...columns.map((column) => element(tag, { className: column.kind }, ...contentOf(column))));
  $("rows").replaceChildren(
    row("th", ({ name }) => [name, element("select", { name, ariaLabel: `Role of ${name}` })]),
    ...(columns[0]?.cells ?? []).map((_, at) => row("td", ({ cells }) => [cells[at]])),
  );
}

// A shadow root keeps the report's style apart and, unlike a frame, prints across pages. The page's policy lets no
// script in it run.
function renderReport(report) {
  const root = $("report").shadowRoot ?? $("report").attachShadow({ mode: "open" });
  $("report").hidden = !report;
  if (!report) return root.replaceChildren();
  const parsed = new DOMParser().parseFromString(report, "text/html");
  const style = new CSSStyleSheet();
  style.replaceSync(parsed.querySelector("style").textContent.replaceAll(":root", ":host"));
  root.adoptedStyleSheets = [style];
  root.replaceChildren(parsed.body);
}
