// Sends the forms that act, and says what came of it.

import { asShown, chosenToLand, forgetChanges, unchoose } from "./choosing.js";
import { markSentBack } from "./diff.js";
import { noteKey, whenTaken } from "./drafts.js";
import { refresh } from "./live.js";
import { forget, recall } from "./memory.js";
import { isMisaimed } from "./place.js";
import { markRemarksSent, remarks } from "./remarks.js";
import { fetchWithSecret } from "./secret.js";

const SAID_MS = 6000;
const TAKE_A_NOTE = ["answer", "resume", "send_back", "tell"];
const SAYS_IT_ALL = ["usage", "out_of_date", "unread"];

// The same request, sent again after its reply was lost, has the same name, and so acts once.
const unanswered = new Map();
let isSending = false;
let hiding;

function say(text, tone, ...more) {
  const box = document.getElementById("said");
  box.replaceChildren(text, ...more);
  box.className = tone;
  clearTimeout(hiding);
  if (tone !== "failed" && !text.includes("\n")) hiding = setTimeout(() => box.replaceChildren(), SAID_MS);
}

function sayRefusal({ code, message, remedy }, task) {
  const isAbout = !task || new RegExp(`task ${task}\\b`, "i").test(message) ? "" : `Task ${task}: `;
  const link = Object.assign(document.createElement("a"), { href: `/implementations/${task}#change`, textContent: "Read it" });
  const more = code === "unread" && task ? [" ", link] : [];
  say(isAbout + (SAYS_IT_ALL.includes(code) ? message : `${message}\nfix: ${remedy}`), "failed", ...more);
}

function fieldsOf(form, action, button) {
  const { at, ...typed } = Object.fromEntries(new FormData(form));
  const fields = { ...typed, ...(button?.dataset.takes ? { at } : {}), ...JSON.parse(button?.dataset.with ?? "{}") };
  if (fields.task) fields.version = asShown(fields.task).version;
  if (action === "land" || action === "go_on") {
    const tasks = fields.task ? [{ ...fields }] : (fields.among ?? chosenToLand()).map(asShown);
    fields.tasks = tasks.map((each) => ({ ...each, check: fields.check }));
  }
  if (TAKE_A_NOTE.includes(action) && form.matches(".steer")) {
    fields.remarks = remarks(fields.task);
    fields.note ??= recall(noteKey(fields.task)) ?? ""; // a row of the board may have no field for it
  }
  return fields;
}

function doubtAbout(form, action, fields, button) {
  const lands = action === "land" ? fields.tasks : ["answer", "resume"].includes(action) && !form.matches(".steer") ? [fields] : [];
  const unsent = lands.map(({ task }) => task).filter((task) => remarks(task).length || recall(noteKey(task))?.trim());
  if (!unsent.length) return button?.dataset.confirm;
  return `No agent will read your note or remarks on task ${unsent.join(" and task ")}. Land anyway?`;
}

async function post(action, fields) {
  const request = JSON.stringify([action, fields]);
  if (!unanswered.has(request)) unanswered.set(request, crypto.randomUUID());
  const response = await fetchWithSecret(`/actions/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, once: unanswered.get(request) }),
  });
  const reply = response.status === 413 ? { error: { code: "usage", message: "That text is too long." } } : await response.json();
  unanswered.delete(request);
  return reply;
}

async function send(form, button) {
  const action = button?.dataset.action ?? form.dataset.action;
  const fields = fieldsOf(form, action, button);
  const doubt = doubtAbout(form, action, fields, button);
  if (doubt && !confirm(doubt)) return;
  const clear = whenTaken(form);
  const lost = { message: "the server did not answer", remedy: "send it again; it acts only once" };
  const ask = (more) => post(action, { ...fields, ...more }).catch(() => ({ error: lost }));
  let reply = await ask({ anyway: Boolean(doubt) });
  if (reply.error?.code === "note_unread") {
    if (!confirm(`${reply.error.message} Go on anyway?`)) return;
    reply = await ask({ anyway: true });
  }
  if (reply.error) {
    sayRefusal(reply.error, fields.task ?? (fields.tasks?.length === 1 ? fields.tasks[0].task : null));
  } else {
    say([reply.message, ...reply.warnings].join("\n"), reply.message.includes("\n") ? "asking" : "complete");
    if (action !== "cancel" && !reply.keeps_the_note) {
      clear();
      if (fields.remarks) markRemarksSent(fields.task, fields.remarks);
      if (fields.note && fields.note === recall(noteKey(fields.task))) forget(noteKey(fields.task));
      const hasWords = fields.note?.trim() || fields.remarks?.length;
      if (action === "send_back" || (hasWords && action !== "tell")) markSentBack(fields.task);
    }
    if (action === "land") unchoose(fields.tasks);
  }
  if (reply.error?.code === "unread" || action === "land") forgetChanges();
  await refresh();
}

export function steer() {
  document.addEventListener("click", (event) => {
    // After the first click the page moves, so a double click's second could hit another button.
    if (event.detail > 1 && event.target.closest("form[data-action] button")) event.preventDefault();
    else if (isMisaimed(event)) {
      event.preventDefault();
      say("The page changed just as you clicked, so nothing was done. Look, and click again.", "asking");
    }
  });
  document.addEventListener("submit", async (event) => {
    if (!event.target.matches("[data-action]")) return;
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    document.body.classList.add("sending");
    await send(event.target, event.submitter).finally(() => {
      isSending = false;
      document.body.classList.remove("sending");
    });
  });
  const said = document.getElementById("said");
  said.addEventListener("click", () => getSelection().isCollapsed && said.replaceChildren());
  document.addEventListener("keydown", ({ key }) => key === "Escape" && said.replaceChildren());
}
