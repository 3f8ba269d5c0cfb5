// Sends the forms that act, and keeps what is typed in them until they have been taken.

import { chosenToLand, landingsAsked } from "./choosing.js";
import { shownTree } from "./diff.js";
import { refresh } from "./live.js";
import { forget, recall, remember } from "./memory.js";
import { clearRemarks, remarks } from "./remarks.js";
import { fetchWithSecret } from "./secret.js";

const SAID_MS = 6000;
const TYPED = "form[data-action] :is(textarea, input:not([type]))";
const TAKE_REMARKS = ["answer", "resume", "send_back", "tell"];

// A task has one note, which follows it from form to form as it moves on.
const noteKey = (task) => `draft note ${task}`;
const draftKey = ({ form, name }) =>
  name === "note" ? noteKey(form.elements.task.value) : `draft ${form.getAttribute("id")} ${name}`;
const fieldsFor = (key) => [...document.querySelectorAll(TYPED)].filter((each) => draftKey(each) === key);
// The same request, sent again after its reply was lost, has the same name, and so acts once.
const unanswered = new Map();
let isSending = false;
let hiding;

export function restoreDrafts() {
  for (const field of document.querySelectorAll(TYPED)) field.value ||= recall(draftKey(field)) ?? "";
}

function say(lines, { failed }) {
  const box = document.getElementById("said");
  box.textContent = lines.join("\n");
  box.className = failed ? "failed" : "complete";
  clearTimeout(hiding);
  if (!failed && lines.length === 1) hiding = setTimeout(() => box.replaceChildren(), SAID_MS);
}

function fieldsOf(form, action, button) {
  const fields = { ...Object.fromEntries(new FormData(form)), ...JSON.parse(button?.dataset.with ?? "{}") };
  if (action === "land") {
    const own = { task: fields.task, tree: shownTree(fields.task), check: fields.check, base: fields.base, approve: fields.approve };
    fields.tasks = fields.task ? [own] : chosenToLand(fields.check);
  }
  if (action === "answer" || action === "resume") fields.tree = shownTree(fields.task);
  if (TAKE_REMARKS.includes(action)) fields.remarks = remarks(fields.task);
  return fields;
}

function doubtAbout(action, fields, button) {
  const hasUnsent = ({ task }) => remarks(task).length || recall(noteKey(task))?.trim();
  const unsent = action === "land" && fields.tasks.some(hasUnsent);
  return unsent ? "You have a note or remarks that were not sent back. Land anyway?" : button?.dataset.confirm;
}

async function post(action, fields) {
  const request = JSON.stringify([action, fields]);
  if (!unanswered.has(request)) unanswered.set(request, crypto.randomUUID());
  const response = await fetchWithSecret(`/actions/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, once: unanswered.get(request) }),
  });
  const reply = await response.json();
  unanswered.delete(request);
  return reply;
}

async function send(form, button) {
  const action = button?.dataset.action ?? form.dataset.action;
  const fields = fieldsOf(form, action, button);
  const doubt = doubtAbout(action, fields, button);
  if (doubt && !confirm(doubt)) return;
  const drafts = action === "cancel" ? [] : [...form.querySelectorAll(TYPED)].map(draftKey);
  const lost = { message: "the server did not answer", remedy: "send it again; it acts only once" };
  const ask = (more) => post(action, { ...fields, ...more }).catch(() => ({ error: lost }));
  let reply = await ask();
  if (reply.error?.code === "remarks_unread") {
    if (!confirm(`${reply.error.message} Answer anyway?`)) return;
    reply = await ask({ anyway: true });
  }
  if (reply.error) {
    const { code, message, remedy } = reply.error;
    say(code === "usage" ? [message] : [message, `fix: ${remedy}`], { failed: true });
  } else {
    say([reply.message, ...reply.warnings], { failed: false });
    drafts.forEach(forget);
    for (const field of drafts.flatMap(fieldsFor)) field.value = "";
    form.reset();
    if (fields.remarks) clearRemarks(fields.task);
    if (action === "land") landingsAsked();
  }
  await refresh();
}

export function steer() {
  // After the first click the page moves, so a double click's second could hit another button.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("form[data-action] button")) event.preventDefault();
  });
  document.addEventListener("submit", async (event) => {
    if (!event.target.dataset.action) return;
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    document.body.classList.add("sending");
    await send(event.target, event.submitter).finally(() => {
      isSending = false;
      document.body.classList.remove("sending");
    });
  });
  document.addEventListener("input", ({ target }) => {
    if (!target.matches(TYPED)) return;
    remember(draftKey(target), target.value);
    for (const twin of fieldsFor(draftKey(target))) if (twin !== target) twin.value = target.value;
  });
  document.getElementById("said").addEventListener("click", ({ currentTarget }) => {
    if (getSelection().isCollapsed) currentTarget.replaceChildren();
  });
}
