// The log only grows, so what is selected and where it is scrolled to stay as they are.

import { steadily } from "./place.js";
import { fetchWithSecret } from "./secret.js";

const NEAR_THE_END = 24;
const positions = new WeakMap();
let isReading = false;

export async function readLog() {
  const log = document.getElementById("log");
  if (!log || isReading) return;
  isReading = true;
  try {
    for (let more = true; more; ) {
      const query = positions.has(log) ? `?${new URLSearchParams({ after: positions.get(log) })}` : "";
      const page = await (await fetchWithSecret(log.dataset.url + query)).json();
      const follows = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END;
      if (page.html.trim()) steadily(() => log.insertAdjacentHTML("beforeend", page.html.trim()));
      if (follows && !isSelecting(log)) log.scrollTop = log.scrollHeight;
      positions.set(log, page.position);
      more = page.more;
    }
  } finally {
    isReading = false;
  }
}

function isSelecting(log) {
  return !getSelection().isCollapsed && log.contains(getSelection().anchorNode);
}
