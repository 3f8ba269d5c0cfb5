// Keeps the page up to date, and says when it can't.

import { patch } from "./patch.js";
import { steadily } from "./place.js";
import { fetchWithSecret } from "./secret.js";

const PAUSE_MS = 2000;
const PAGE_PATIENCE_MS = 30000; // longer than the server waits for a locked ledger
const ALIVE_PATIENCE_MS = 3000;

const byId = (id) => document.getElementById(id);
let latest = 0;
let isComposing = false; // an input method is in mid-word, which moving its field would end
document.addEventListener("compositionstart", () => (isComposing = true));
document.addEventListener("compositionend", () => (isComposing = false));

async function fetchPage() {
  const options = { headers: { "X-Os-Sdlc-Refresh": "1" }, signal: AbortSignal.timeout(PAGE_PATIENCE_MS) };
  return new DOMParser().parseFromString(await (await fetchWithSecret(location.href, options)).text(), "text/html");
}

// A row of the board has a note only while it asks something. One that is being typed in stays.
function keepTheNoteInUse(fresh) {
  const form = document.activeElement.matches("[name=note]") && document.activeElement.form;
  if (!form || fresh.querySelector(`#${document.activeElement.id}`)) return;
  const task = form.elements.task.value;
  const kept = form.cloneNode(true);
  const words = Object.assign(document.createElement("span"), { className: "quiet" });
  words.textContent = `Task ${task} has moved on. Its page keeps your note.`;
  kept.querySelector(".choices").replaceChildren(words);
  kept.classList.add("left-over");
  fresh.querySelector(`#${form.getAttribute("id")}`)?.remove();
  (fresh.querySelector(`#implementation-${task}`) ?? fresh).append(kept);
}

export async function refresh() {
  const turn = ++latest;
  const page = await fetchPage().catch(() => null);
  const fresh = page?.querySelector("main");
  // A slow reply must not undo a newer one.
  if (!fresh || turn !== latest || isComposing || !isOurs(page.documentElement.dataset.ledger)) return;
  const causes = byId("problem") ? [] : [...page.querySelectorAll("#problem .cause")];
  steadily(() => {
    byId("trouble").hidden = !causes.length;
    byId("trouble").textContent = ["This page is out of date:", ...causes.map((each) => each.textContent)].join("\n");
    if (causes.length) return; // what is being read stays
    document.title = page.title;
    keepTheNoteInUse(fresh);
    patch(document.querySelector("main"), fresh);
    document.dispatchEvent(new Event("refreshed"));
  });
}

function isOurs(ledger) {
  return ledger === document.documentElement.dataset.ledger;
}

export async function checkServer() {
  const reply = await fetchWithSecret("/alive", { signal: AbortSignal.timeout(ALIVE_PATIENCE_MS) }).catch(() => null);
  const server = reply?.ok && (await reply.json().catch(() => null));
  const isLockedOut = reply?.status === 403;
  if (server && !isOurs(server.ledger)) location.replace("/"); // another repository's server has the port
  steadily(() => {
    byId("live").hidden = !server || !byId("trouble").hidden;
    byId("gone").hidden = Boolean(server) || isLockedOut;
    byId("landings-lost").hidden = !document.querySelector("[data-under-way]");
    byId("locked-out").hidden = !isLockedOut;
    if (server) document.documentElement.classList.toggle("may-act", server.may_act);
  });
}

export async function repeat(work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    await work().catch(() => {});
  }
}
