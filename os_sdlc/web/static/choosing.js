// Choosing several tasks on the board to land. Each lands only as this browser last showed it.

import { recall } from "./memory.js";
import { fetchWithSecret } from "./secret.js";

const boxes = () => [...document.querySelectorAll("[data-lands]")];
const changeOf = (box) => box.closest("li").querySelector(".change");
let isAsking = false;

// One by one: each runs several git commands.
export async function showChanges() {
  if (isAsking) return;
  isAsking = true;
  for (let link; (link = document.querySelector(".change:not([data-tree])")); ) {
    const url = `/implementations/${link.dataset.task}/change`;
    const change = await fetchWithSecret(url).then((reply) => reply.json()).catch(() => null);
    const read = recall(`read ${link.dataset.task}`);
    link.dataset.tree = read ?? change?.tree ?? "";
    link.innerHTML = change?.html ?? "Open it to see its change";
    if (change && read) link.append(read === change.tree ? " · read" : " · changed since you read it");
    link.toggleAttribute("data-lacks-check", change?.has_check === false);
  }
  const check = document.querySelector("#land-chosen [name=check]");
  if (check) check.hidden = !document.querySelector("[data-lacks-check]");
  isAsking = false;
}

export function chosenToLand(check) {
  return boxes().filter((box) => box.checked).map(changeOf).map(({ dataset }) => ({
    task: dataset.task,
    tree: dataset.tree ?? "",
    check: "lacksCheck" in dataset ? check : "",
  }));
}

export function landingsAsked() {
  for (const box of boxes()) box.checked = false;
}

export function letChoose() {
  document.addEventListener("click", ({ target }) => {
    if (target.id === "choose-all") for (const box of boxes()) box.checked = true;
  });
}
