// Conveniences only: each page is a plain form, and every number comes from the server.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (selector, type, handle) =>
  all(selector).forEach((element) => element.addEventListener(type, (event) => handle(element, event)));

// Mark a submitted form as busy, since a site's first question has to fit the model.
on("form:not([target])", "submit", (form, event) => {
  form.setAttribute("aria-busy", "true");
  (event.submitter ?? form.querySelector("button"))?.classList.add("is-pressed");
});
function clearBusy() {
  all("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
  all(".is-pressed").forEach((button) => button.classList.remove("is-pressed"));
}
addEventListener("pageshow", () => {
  clearBusy();
  const invalidInput = document.querySelector("[aria-invalid]");
  if (invalidInput) setTimeout(() => invalidInput.focus());
  else if (!location.hash) document.querySelector(".mistake")?.scrollIntoView({ block: "center" });
});

// Once the question is edited, mark the answer as outdated and disable its buttons.
on("#question", "input", () => {
  if (!document.querySelector("#answer .actions")) return;
  document.querySelector("#answer").classList.add("is-outdated");
  document.querySelector(".outdated").hidden = false;
  all("#answer .actions").forEach((actions) => (actions.inert = true));
});

// Scroll each wide table sideways to its highlighted cell.
for (const box of all(".scroll:has(mark)")) {
  box.scrollLeft = box.querySelector("mark").closest("td").offsetLeft - box.clientWidth / 2;
}

// Warn before leaving a page that has unsaved edits in a table, except to download a file.
on("[data-warn-unsaved]", "input", (form) => form.toggleAttribute("data-unsaved", true));
on("[data-warn-unsaved]", "submit", (form) => form.removeAttribute("data-unsaved"));
let isSavingAFile = false;
on("body", "click", (_, event) => (isSavingAFile = event.target.matches(".save")));
addEventListener("beforeunload", (event) => {
  if (isSavingAFile || !document.querySelector("[data-unsaved]")) return;
  event.preventDefault();
  setTimeout(clearBusy);
});

on("[data-print]", "click", () => print());

// Stop the browser from opening a file that is dropped outside an upload box.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    const isFile = event.dataTransfer.types.includes("Files");
    if (isFile && event.target.type !== "file") event.preventDefault();
  });
}
on("[data-drop]", "dragover", (form) => form.classList.add("is-dragged-over"));
on("[data-drop]", "dragleave", (form) => form.classList.remove("is-dragged-over"));
on("[data-drop]", "change", (form) => form.elements.file.files.length && form.requestSubmit());
on("[data-drop]", "drop", (form, event) => {
  event.preventDefault();
  form.elements.file.files = event.dataTransfer.files;
  form.requestSubmit();
});

// The receptors' table: clear a row, or add one.
on(".entry", "click", (table, event) => {
  if (!event.target.matches("[data-clear]")) return;
  all("input", event.target.closest("tr")).forEach((input) => (input.value = ""));
  table.closest("form").toggleAttribute("data-unsaved", true);
});
on("[data-add-row]", "click", () => {
  const last = document.querySelector(".entry tbody tr:last-child");
  const row = last.cloneNode(true);
  const line = Number(last.cells[0].textContent) + 1;
  row.cells[0].textContent = line;
  for (const control of all("input, button", row)) {
    control.value = "";
    control.removeAttribute("aria-invalid");
    control.setAttribute("aria-label", control.getAttribute("aria-label").replace(/\d+$/, line));
  }
  last.after(row);
  row.querySelector("input").focus();
});

function coordinatesOf(map, event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  // The map's top left corner, and the length on the ground of one of its pixels.
  const [west, north, step] = ["west", "north", "step"].map((name) => Number(map.dataset[name]));
  return [west + point.x * step, north - point.y * step].map((each) => each.toFixed(step < 0.5 ? 1 : 0));
}
on(".map svg", "pointermove", (map, event) => {
  document.querySelector("[data-pointer]").textContent = coordinatesOf(map, event).join(", ");
});
on(".map svg", "click", (map, event) => {
  const form = document.querySelector("#question");
  [form.elements.easting.value, form.elements.northing.value] = coordinatesOf(map, event);
  form.requestSubmit();
});

// Poll the progress of a run each second, and reload the page when the run ends.
for (const bar of all("[data-follow]")) {
  const step = document.querySelector("label[data-step]");
  const follow = async () => {
    try {
      const progress = await (await fetch(bar.dataset.follow)).json();
      if (!progress.is_running) return location.replace(location.pathname);
      step.textContent = progress.step;
      if (progress.share) bar.value = progress.share;
      else bar.removeAttribute("value");
    } catch {
      step.textContent = "wrf-studies has stopped. Start it again, and resume the run.";
    }
    setTimeout(follow, 1000);
  };
  follow();
}
