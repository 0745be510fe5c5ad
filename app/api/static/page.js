// Users' text reaches the page only as text nodes and values, and the report's frame runs no script.
import { Problem, curlLine, listItem, post } from "./client.js";

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const labelChoices = [$("id"), $("group_by")];
let file, report, detection, retry;
let key = "";

const stem = () => file.name.replace(/(.)\.[^.]*$/, "$1");
const boxes = () => [...$("columns").querySelectorAll("input")];

function readingQuery() {
  const query = new URLSearchParams($("reading").value.trim());
  if ($("id").value) query.set("id", $("id").value);
  return query;
}

function detectQuery(more = {}) {
  const query = readingQuery();
  for (const name of ["method", "alpha", "group_by"]) if ($(name).value) query.set(name, $(name).value);
  for (const box of boxes()) if (!box.checked) query.append("exclude", listItem(box.value));
  for (const [name, value] of Object.entries(more)) query.set(name, value);
  return query;
}

function offerColumns(features, others = []) {
  const boxed = new Set(boxes().map((box) => box.value));
  for (const name of new Set(features).difference(boxed)) {
    const label = document.createElement("label");
    label.append(Object.assign(document.createElement("input"), { type: "checkbox", value: name, checked: true }));
    label.append(" ", name);
    $("columns").append(label);
  }
  for (const select of labelChoices) {
    const offered = new Set([...select.options].map((option) => option.value));
    for (const name of new Set([...others, ...features]).difference(offered)) select.add(new Option(name, name));
  }
}

function forgetColumns() {
  $("columns").replaceChildren();
  for (const select of labelChoices) select.replaceChildren(new Option("(none)", ""));
}

// Shows an action's progress and its failure. A key that is asked for repeats it.
async function attempt(message, action, signal) {
  retry = () => attempt(message, action, signal);
  $("problem").hidden = true;
  $("status").textContent = message;
  main.ariaBusy = "true";
  try {
    await action((path, query) => post(path, query, file, key, signal));
  } catch (error) {
    if (!signal?.aborted) showProblem(error);
  }
  if (signal?.aborted) return;
  $("status").textContent = file.name;
  main.ariaBusy = "false";
}

function showProblem(error) {
  const isProblem = error instanceof Problem;
  const failure = `The request failed (${error.message}). Check that the service runs, and choose the file again.`;
  $("problem").textContent = isProblem ? error.message : failure;
  $("problem").hidden = false;
  if (isProblem) offerColumns(error.columns);
  if (error.status === 401 || (error.status === 403 && key)) {
    if (!key) $("problem").textContent = "This service needs a key. Enter it above.";
    $("unlock").hidden = false;
    $("key").focus();
  }
}

function detect() {
  detection?.abort();
  detection = new AbortController();
  $("saved").hidden = true;
  attempt(`Reading ${file.name}…`, showReport, detection.signal);
}

async function showReport(send) {
  try {
    report = await (await send("detect", detectQuery({ format: "html" }))).text();
  } catch (error) {
    if (error.name !== "AbortError") $("result").hidden = true;
    throw error;
  }
  $("result").hidden = false;
  $("report").srcdoc = report;
}

function open(chosen) {
  if (!chosen) return;
  file = chosen;
  forgetColumns();
  $("reading").value = "";
  $("name").value = stem().replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64) || "model";
  $("settings").hidden = false;
  $("result").hidden = true;
  detect();
}

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function save(send) {
  const query = detectQuery();
  if (query.has("id")) query.append("exclude", listItem(query.get("id")));
  query.delete("id");
  const model = await (await send(`models/${encodeURIComponent($("name").value.trim())}/fit`, query)).json();
  $("version").textContent = `Saved ${model.name} as version ${model.version}. To score rows against it:`;
  $("curl").textContent = curlLine(model.name, readingQuery(), file, Boolean(key));
  $("saved").hidden = false;
}

function on(target, event, action) {
  target.addEventListener(event, (happening) => {
    happening.preventDefault();
    action(happening);
  });
}

on($("file"), "change", ({ target }) => {
  open(target.files[0]);
  target.value = ""; // The same file may be chosen again once it is corrected.
});
on($("example"), "click", () =>
  fetch("static/pumps.csv")
    .then((response) => response.blob())
    .then((blob) => open(new File([blob], "pumps.csv")), showProblem),
);
on(document, "dragover", () => $("drop").classList.add("over"));
on(document, "dragleave", () => $("drop").classList.remove("over"));
on(document, "drop", ({ dataTransfer }) => {
  $("drop").classList.remove("over");
  open(dataTransfer.files[0]);
});
on($("settings"), "submit", detect);
on($("settings"), "change", ({ target }) => {
  if (target === $("reading")) forgetColumns();
  if ($("settings").reportValidity()) detect();
});
on($("unlock"), "submit", () => {
  key = $("key").value.trim();
  $("key").value = "";
  $("unlock").hidden = true;
  retry();
});
on($("scores"), "click", () =>
  attempt("Scoring…", async (send) => {
    download(await (await send("detect", detectQuery({ format: "csv" }))).blob(), `${stem()}-scores.csv`);
  }),
);
on($("keep"), "click", () => download(new Blob([report], { type: "text/html" }), `${stem()}-report.html`));
on($("save"), "submit", () => attempt("Saving…", save));
on($("report"), "load", ({ target: frame }) => {
  const { body } = frame.contentDocument;
  if (!body.dataset.features) return;
  offerColumns(JSON.parse(body.dataset.features), JSON.parse(body.dataset.noted));
  const fit = () => (frame.height = body.offsetHeight + 1);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(body);
});
