// Connects the controls to the actions, and the state to the screen.
import { choose, download, giveRole, open, retry, save, useKey } from "./actions.js";
import { subscribe, update } from "./state.js";
import { $, render } from "./view.js";

function on(target, event, action) {
  target.addEventListener(event, (happening) => {
    happening.preventDefault();
    action(happening);
  });
}

const openFile = (file) => file && open(file.name, file.arrayBuffer());

on($("file"), "change", ({ target }) => {
  openFile(target.files[0]);
  target.value = ""; // The same file may be chosen again once it is corrected.
});
on($("example"), "click", () => open("pumps.csv", fetch("static/pumps.csv").then((reply) => reply.arrayBuffer())));
on(document, "dragover", () => document.body.classList.add("over"));
on(document, "dragleave", () => document.body.classList.remove("over"));
on(document, "drop", ({ dataTransfer }) => {
  document.body.classList.remove("over");
  openFile(dataTransfer.files[0]);
});

for (const control of document.querySelectorAll("[data-setting]")) {
  const isTyped = control.type === "text";
  const value = () => (control.type === "checkbox" ? control.checked : control.value);
  on(control, isTyped ? "input" : "change", () => choose(control.id, value(), isTyped));
}
on($("rows"), "change", ({ target }) => giveRole(target.name, target.value));
on($("turn"), "click", () => choose("transpose", !$("transpose").checked));
on($("accept"), "click", () => choose("series", true));

for (const button of $("downloads").querySelectorAll("button")) on(button, "click", () => download(button.value));
on($("format"), "change", ({ target }) => update({ format: target.value }));
on($("name"), "input", ({ target }) => update({ name: target.value, taken: null }));
on($("saving"), "submit", () => save());
on($("replace"), "click", () => save({ replace: true }));
on($("cancel"), "click", () => {
  update({ taken: null });
  $("name").select();
});
on($("retry"), "click", retry);
on($("unlock"), "submit", ({ target }) => {
  useKey($("key").value.trim());
  target.reset();
});

// Where the settings have no column of their own, they would push the answer off the screen.
$("settings").open = matchMedia("(min-width: 900px)").matches;
subscribe(render);
