// Remarks on lines of the diff. They stay in this browser until a note takes them to an agent, and
// are then shown beside its reply.

import { recall, remember } from "./memory.js";

const MOST_REPLACING = 6; // lines, between a remark and the line that it was on
const stored = (task) => recall(`remarks ${task}`) ?? [];
const taskShown = () => document.getElementById("diff")?.dataset.task;
const editing = new WeakMap(); // each editor's remark
const sameLine = (a, b) => ["path", "line", "removed", "code"].every((key) => a[key] === b[key]);

export function remarks(task) {
  return stored(task).filter((each) => each.text.trim());
}

// One that was edited while they were on their way stays.
export function markRemarksSent(task, sent) {
  const wasSent = (remark) => sent.some((each) => sameLine(each, remark) && each.text === remark.text);
  remember(`remarks ${task}`, stored(task).filter((each) => !wasSent(each)));
  if (sent.length) remember(`sent ${task}`, sent);
  if (document.activeElement.matches(".line-remark") && wasSent(editing.get(document.activeElement))) document.activeElement.remove();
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

function rowsWithItsCode(remark) {
  const file = [...document.querySelectorAll(".file")].find((each) => each.dataset.path === remark.path);
  const rows = [...(file?.querySelectorAll(".lines > div:not(.gap)") ?? [])];
  return rows.filter((row) => row.lastElementChild.textContent === remark.code);
}

// Its line may have moved since. A line that was replaced is followed by what replaced it.
function placeForSent(remark) {
  const distance = (row) => Math.abs(placeOf(row).line - remark.line);
  let [row] = rowsWithItsCode(remark).sort((a, b) => distance(a) - distance(b));
  if (!row?.matches(".removed") || remark.removed) return row;
  let next = row.nextElementSibling;
  while (next?.matches(".removed")) next = next.nextElementSibling;
  for (let left = MOST_REPLACING; left && next?.matches(".added"); left--) [row, next] = [next, next.nextElementSibling];
  return row;
}

function drawSent(remark) {
  const row = placeForSent(remark);
  const where = row ? "You wrote" : `You wrote, on ${remark.path}:${remark.line}, “${remark.code.trim()}”`;
  const quote = Object.assign(document.createElement("blockquote"), { className: "sent-remark" });
  quote.append(Object.assign(document.createElement("b"), { textContent: `${where}: ` }), remark.text);
  return [row, quote];
}

function editorFor(remark) {
  const editor = Object.assign(document.createElement("textarea"), { className: "line-remark acting", rows: 2 });
  editor.value = remark.text;
  editing.set(editor, remark);
  editor.ariaLabel = editor.placeholder = `Your remark on ${remark.path}:${remark.line}`;
  editor.addEventListener("input", () => {
    const others = stored(taskShown()).filter((each) => !sameLine(each, remark));
    editing.set(editor, { ...remark, text: editor.value });
    remember(`remarks ${taskShown()}`, [...others, editing.get(editor)]);
    countRemarks();
  });
  editor.addEventListener("blur", () => editor.value.trim() || setTimeout(() => editor.remove()));
  editor.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") editor.previousElementSibling?.querySelector("button")?.focus();
  });
  return editor;
}

// One whose line is folded away, or has changed since, stands above the diff.
export function drawRemarks() {
  const [task, inUse] = [taskShown(), editing.get(document.activeElement)];
  for (const each of document.querySelectorAll(".line-remark, .sent-remark")) {
    if (each !== document.activeElement) each.remove();
  }
  const sent = task ? (recall(`sent ${task}`) ?? []) : [];
  const unsent = task ? remarks(task).filter((each) => !(inUse && sameLine(each, inUse))) : [];
  const rowOf = (remark) => rowsWithItsCode(remark).find((row) => sameLine(placeOf(row), remark));
  for (const [row, element] of [...sent.map(drawSent), ...unsent.map((each) => [rowOf(each), editorFor(each)])]) {
    if (row) row.after(element);
    else document.getElementById("remarks-elsewhere").append(element);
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
