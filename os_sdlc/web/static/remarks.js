// Remarks on lines of the diff. They stay in this browser until a note takes them to an agent.

import { forget, recall, remember } from "./memory.js";

const stored = (task) => recall(`remarks ${task}`) ?? [];
const taskShown = () => document.getElementById("diff")?.dataset.task;
const sameLine = (a, b) => ["path", "line", "removed", "code"].every((key) => a[key] === b[key]);

export function remarks(task) {
  return stored(task).filter((each) => each.text.trim());
}

export function clearRemarks(task) {
  forget(`remarks ${task}`);
  drawRemarks();
}

function placeOf(row) {
  return {
    path: row.closest(".file").dataset.path,
    line: Number(row.firstElementChild.textContent),
    removed: row.classList.contains("removed"),
    code: row.lastElementChild.textContent,
  };
}

function rowOf(remark) {
  const file = [...document.querySelectorAll(".file")].find((each) => each.dataset.path === remark.path);
  const rows = [...(file?.querySelectorAll(".lines > div") ?? [])];
  return rows.find((row) => row.firstElementChild.textContent === `${remark.line}` && sameLine(placeOf(row), remark));
}

function editorFor(remark) {
  const editor = Object.assign(document.createElement("textarea"), { className: "line-remark acting", rows: 2 });
  editor.value = remark.text;
  editor.ariaLabel = editor.placeholder = `Your remark on ${remark.path}:${remark.line}`;
  editor.addEventListener("input", () => {
    const others = stored(taskShown()).filter((each) => !sameLine(each, remark));
    remember(`remarks ${taskShown()}`, [...others, { ...remark, text: editor.value }]);
    countRemarks();
  });
  editor.addEventListener("blur", () => editor.value.trim() || editor.remove());
  editor.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") editor.previousElementSibling.querySelector("button")?.focus();
  });
  return editor;
}

// One whose line is folded away, or has changed since, stands above the diff.
export function drawRemarks() {
  for (const editor of document.querySelectorAll(".line-remark")) editor.remove();
  for (const remark of taskShown() ? remarks(taskShown()) : []) {
    (rowOf(remark) ?? document.getElementById("changed")).after(editorFor(remark));
  }
  countRemarks();
}

export function countRemarks() {
  for (const line of document.querySelectorAll(".remarks-along")) {
    const count = remarks(line.closest("form").elements.task.value).length;
    const words = `${count} ${count === 1 ? "remark on a line goes" : "remarks on lines go"} with this.`;
    if (line.textContent !== (count ? words : "")) line.textContent = count ? words : "";
  }
}

function moveByKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches(".lines, .lines button")) return;
  const numbers = [...event.target.closest(".lines").querySelectorAll("button")];
  const next = numbers[numbers.indexOf(event.target) + step];
  if (next) event.preventDefault();
  next?.focus();
}

export function letRemark() {
  document.addEventListener("keydown", moveByKey);
  document.addEventListener("click", ({ target }) => {
    if (!target.matches(".may-act .lines button")) return;
    const row = target.parentElement;
    if (!row.nextElementSibling?.matches("textarea")) row.after(editorFor({ ...placeOf(row), text: "" }));
    row.nextElementSibling.focus();
  });
}
