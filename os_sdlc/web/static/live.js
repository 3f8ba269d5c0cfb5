// Keeps the page up to date, and says when it can't.

import { patch } from "./patch.js";
import { fetchWithSecret } from "./secret.js";

const PAUSE_MS = 2000;
const PAGE_PATIENCE_MS = 30000; // longer than the server waits for a locked ledger
const ALIVE_PATIENCE_MS = 3000;

let latest = 0;

export async function fetchPage(headers = {}) {
  const response = await fetchWithSecret(location.href, { headers, signal: AbortSignal.timeout(PAGE_PATIENCE_MS) });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

export async function refresh() {
  const turn = ++latest;
  const page = await fetchPage({ "X-Os-Sdlc-Refresh": "1" }).catch(() => null);
  const fresh = page?.querySelector("main");
  // A slow reply must not undo a newer one.
  if (!fresh || turn !== latest || !isOurs(page.documentElement.dataset.ledger)) return;
  document.title = page.title;
  patch(document.querySelector("main"), fresh);
  document.dispatchEvent(new Event("refreshed"));
}

function isOurs(ledger) {
  return ledger === document.documentElement.dataset.ledger;
}

export async function checkServer() {
  const reply = await fetchWithSecret("/alive", { signal: AbortSignal.timeout(ALIVE_PATIENCE_MS) }).catch(() => null);
  const server = reply?.ok && (await reply.json().catch(() => null));
  const isLockedOut = reply?.status === 403;
  document.getElementById("live").hidden = !server;
  document.getElementById("gone").hidden = Boolean(server) || isLockedOut;
  document.getElementById("locked-out").hidden = !isLockedOut;
  if (!server) return;
  if (!isOurs(server.ledger)) location.replace("/"); // another repository's server has the port
  document.documentElement.classList.toggle("may-act", server.may_act);
}

export async function repeat(work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    await work().catch(() => {});
  }
}
