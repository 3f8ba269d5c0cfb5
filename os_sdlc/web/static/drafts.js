// What is typed or chosen in a form stays in this browser, until the form has been taken.

import { forget, recall, remember } from "./memory.js";

const FIELDS = "form[data-action] :is(textarea, input:not([type])), #start :is(select, input)";

export const noteKey = (task) => `draft note ${task}`;
const keyOf = ({ form, name }) =>
  name === "note" ? noteKey(form.elements.task.value) : `draft ${form.getAttribute("id")} ${name}`;
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
const restored = new WeakSet();

function restore(field) {
  const draft = recall(keyOf(field));
  if (field.type === "checkbox") field.checked = draft ?? field.defaultChecked;
  else if (!field.options) field.value = draft ?? "";
  else {
    const options = [...field.options];
    field.value = (options.find((each) => each.value === draft) ?? options.find((each) => each.defaultSelected)).value;
  }
  if (draft) field.closest("details")?.setAttribute("open", "");
}

export function restoreDrafts() {
  for (const field of document.querySelectorAll(FIELDS)) {
    if (!restored.has(field)) restore(field);
    restored.add(field);
  }
}

// Return what clears the form once it has been taken. What was typed meanwhile stays.
export function whenTaken(form) {
  const sent = [...form.querySelectorAll(FIELDS)].map((field) => [field, valueOf(field)]);
  return () => {
    for (const [field, value] of sent) {
      if (valueOf(field) !== value) continue;
      forget(keyOf(field));
      restore(field);
    }
  };
}

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => {
    if (target.matches(FIELDS)) remember(keyOf(target), valueOf(target));
  });
  // Another tab has typed in the same form, or has sent it.
  addEventListener("storage", ({ key }) => {
    for (const field of document.querySelectorAll(FIELDS)) {
      const isInUse = document.hasFocus() && field === document.activeElement;
      if (key?.endsWith(` ${keyOf(field)}`) && !isInUse) restore(field);
    }
  });
}
