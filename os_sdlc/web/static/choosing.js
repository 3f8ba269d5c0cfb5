// Each task's change on the board, and choosing several to land. Each lands only as it was shown.

import { versionRead } from "./diff.js";
import { steadily } from "./place.js";
import { fetchWithSecret } from "./secret.js";

const boxes = () => [...document.querySelectorAll("[data-lands]")];
const unasked = () => document.querySelector(".change:not([data-is-known])");
let isAsking = false;

// One by one: each runs several git commands.
export async function showChanges() {
  if (isAsking) return;
  isAsking = true;
  for (let link; (link = unasked()); ) {
    link.toggleAttribute("data-is-known", true);
    const read = link.closest("#landed") ? null : versionRead(link.dataset.task);
    const url = `/implementations/${link.dataset.task}/change?since=${read ?? ""}`;
    const change = await fetchWithSecret(url).then((reply) => reply.json()).catch(() => null);
    steadily(() => {
      link.dataset.version = change?.version ?? "";
      link.innerHTML = change?.html ?? "Open it to see its change";
      link.classList.toggle("is-stale", Boolean(change?.has_changed));
      if (change?.has_changed) link.append(" · changed since you read it. Read that before you approve or land it");
      else if (change?.html && read) link.append(" · read");
    });
  }
  isAsking = false;
}

export function forgetChanges() {
  for (const link of document.querySelectorAll(".change")) link.removeAttribute("data-is-known");
}

// The diff that this browser last showed; or if it showed none, the change that the board counted.
export function asShown(task) {
  const counted = document.querySelector(`.change[data-task="${task}"]`)?.dataset;
  const version = document.getElementById("diff")?.dataset.version ?? versionRead(task) ?? counted?.version;
  return { task, version, stamp: counted?.stamp };
}

export function chosenToLand() {
  return boxes().filter((box) => box.checked).map((box) => box.dataset.lands);
}

export function unchoose(tasks) {
  for (const box of boxes()) if (tasks.some(({ task }) => task === box.dataset.lands)) box.checked = false;
}

export function letChoose() {
  document.addEventListener("click", ({ target }) => {
    if (target.id === "choose-all") for (const box of boxes()) box.checked = true;
  });
  addEventListener("storage", ({ key }) => key?.includes(" reading ") && forgetChanges()); // in another tab
}
