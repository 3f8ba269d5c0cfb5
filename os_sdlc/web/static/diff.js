// The diff stays as it was shown, until the person asks for a newer one. Colours come as files do.

import { fetchPage } from "./live.js";
import { recall, remember } from "./memory.js";
import { drawRemarks } from "./remarks.js";
import { fetchWithSecret } from "./secret.js";

const shown = () => document.getElementById("diff");
const fetchJson = (url) => fetchWithSecret(url).then((reply) => reply.json());
const nearby = new IntersectionObserver(
  (entries) => entries.filter((each) => each.isIntersecting).forEach((each) => fill(each.target)),
  { rootMargin: "400px" },
);
const watched = new WeakSet();

export function shownTree(task) {
  return shown()?.dataset.tree ?? recall(`read ${task}`) ?? "";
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
    const coloured = (await fetchJson(`${file.dataset.url}?colours`)).lines;
    lines.querySelectorAll(":scope > div > code").forEach((code, at) => {
      if (coloured[at]) code.innerHTML = coloured[at];
    });
  } catch {
    if (lines.hasAttribute("data-unloaded")) lines.textContent = "It can't be shown. Reload the page.";
  }
}

async function showNewDiff() {
  const fresh = (await fetchPage()).getElementById("diff");
  if (fresh) shown().replaceWith(fresh);
  followDiff();
}

export function followDiff() {
  const diff = shown();
  if (!diff) return;
  const { tree: current, isLanding } = document.getElementById("change").dataset;
  if (!watched.has(diff)) {
    watched.add(diff);
    document.getElementById("change").dataset.tree = diff.dataset.tree;
    if (diff.dataset.tree) remember(`read ${diff.dataset.task}`, diff.dataset.tree);
    diff.querySelector("#changed button").addEventListener("click", showNewDiff);
    for (const lines of diff.querySelectorAll(".lines")) nearby.observe(lines);
    diff.addEventListener("toggle", ({ target }) => {
      const lines = target.querySelector(".lines[data-unloaded]");
      if (lines) fill(lines);
    }, true);
    drawRemarks();
  } else if (current !== diff.dataset.tree && !diff.querySelector(".file")) {
    showNewDiff(); // nothing was shown, so nobody is reading it
  } else {
    // A landing merges the base in, which is no change of the work.
    diff.querySelector("#changed").hidden = current === diff.dataset.tree || isLanding !== undefined;
  }
}
