// A diff opens on what is new since this browser last showed it, and then stays as it was shown
// until the person asks for another. Colours come as files do.

import { recall, remember } from "./memory.js";
import { steadily } from "./place.js";
import { drawRemarks } from "./remarks.js";
import { fetchWithSecret } from "./secret.js";

const shown = () => document.getElementById("diff");
const fetchJson = (url) => fetchWithSecret(url).then((reply) => reply.json());
const whenSeen = (work, rootMargin) =>
  new IntersectionObserver((entries) => entries.filter((each) => each.isIntersecting).forEach((each) => work(each.target)), { rootMargin });
const nearby = whenSeen(fill, "400px");
const inView = whenSeen((diff) => diff === shown() && markRead(), "0px 0px -60px");
const watched = new WeakSet();
let compared; // the latest version that the server was asked about

// The version that was last read, and the one before it, so that a reload shows the same.
const reading = (task) => recall(`reading ${task}`) ?? {};
export const versionRead = (task) => reading(task).version;

function earlierThan(version, task) {
  return versionRead(task) === version ? reading(task).since : versionRead(task);
}

function markRead() {
  const { task, version } = shown().dataset;
  if (shown().querySelector(".file")) remember(`reading ${task}`, { version, since: earlierThan(version, task) });
}

// The reply is measured from what was sent back, even if it changes nothing.
export function markSentBack(task) {
  const version = shown()?.dataset.version || versionRead(task);
  if (version) remember(`reading ${task}`, { version, since: version });
}

async function fill(lines) {
  const file = lines.closest(".file");
  if (!file.open) return;
  nearby.unobserve(lines);
  try {
    if (lines.hasAttribute("data-unloaded")) {
      lines.innerHTML = (await fetchJson(file.dataset.url)).html;
      lines.removeAttribute("data-unloaded");
      drawRemarks();
    }
    const coloured = (await fetchJson(`${file.dataset.url}&colours`)).lines;
    lines.querySelectorAll(":scope > div > code").forEach((code, at) => {
      if (coloured[at] && !getSelection().containsNode(code, true)) code.innerHTML = coloured[at];
    });
  } catch {
    if (lines.hasAttribute("data-unloaded")) lines.textContent = "It can't be shown. Reload the page.";
  }
}

async function show(since, isWhole) {
  const old = shown();
  old.ariaBusy = "true";
  const url = `/implementations/${old.dataset.task}/diff?since=${since ?? ""}${isWhole ? "&whole" : ""}`;
  const { html } = await fetchJson(url).catch(() => ({}));
  old.ariaBusy = null;
  if (old !== shown()) return;
  const pressed = old.contains(document.activeElement) && (isWhole ? "show-whole" : "show-since");
  steadily(() => {
    if (html) old.outerHTML = html;
    watch(shown());
  });
  if (pressed) document.getElementById(pressed)?.focus({ preventScroll: true });
}

function watch(diff) {
  watched.add(diff);
  compared = diff.dataset.version;
  inView.observe(diff);
  for (const lines of diff.querySelectorAll(".lines")) nearby.observe(lines);
  flagConcerns();
  drawRemarks();
}

const concernsOf = (path) => [...document.querySelectorAll("[data-concern]")].filter((each) => each.dataset.path === path);
const fileAt = (path) => [...document.querySelectorAll(".file")].find((each) => each.dataset.path === path);

function flagConcerns() {
  for (const file of document.querySelectorAll(".file")) {
    const kinds = concernsOf(file.dataset.path).map((each) => each.dataset.concern).join(", ");
    const pill = file.querySelector(".concerns");
    if (pill.textContent !== kinds) pill.textContent = kinds;
  }
}

// A merge of the base gives a new version, and is no change of the work.
async function sayIfChanged(diff, current) {
  compared = current;
  const url = `/implementations/${diff.dataset.task}/change?since=${diff.dataset.version}`;
  const change = await fetchJson(url).catch(() => (compared = null));
  if (change) steadily(() => (diff.querySelector("#changed").hidden = !change.has_changed));
}

export function followDiff() {
  const diff = shown();
  if (!diff || diff.ariaBusy) return;
  const { version: current, isOver } = document.getElementById("change").dataset;
  const earlier = isOver === undefined ? earlierThan(current, diff.dataset.task) : null;
  const isNew = !watched.has(diff);
  const isUnread = current !== diff.dataset.version && !diff.querySelector(".file");
  if (current && (isUnread || (isNew && earlier))) show(earlier);
  else if (isNew) watch(diff);
  else if (current && current !== compared) sayIfChanged(diff, current);
  flagConcerns();
}

export function letSwitchDiffs() {
  document.addEventListener("toggle", ({ target }) => {
    const lines = target.matches(".file") && target.querySelector(".lines[data-unloaded]");
    if (lines) fill(lines);
  }, true);
  document.addEventListener("click", async (event) => {
    const wanted = event.target.closest("[data-shows]")?.dataset.shows;
    const path = event.target.closest("[data-concern]")?.dataset.path;
    if (wanted) show(shown().dataset[wanted === "new" ? "version" : "since"], wanted === "whole");
    if (!path || !shown()) return;
    event.preventDefault();
    if (!fileAt(path)) await show(shown().dataset.since, true);
    fileAt(path)?.toggleAttribute("open", true);
    fileAt(path)?.querySelector("summary").focus();
    fileAt(path)?.scrollIntoView();
  });
}
