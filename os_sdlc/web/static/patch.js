// Changes only what differs. Replacing a page whole would lose scroll positions, selected text,
// focus, typed text and opened <details>. What has `data-keep` belongs to a script, and is left alone.

const THE_BROWSERS = ["open", "aria-disabled"];

// An element with an id is found again anywhere, as when a row goes to another section.
export function patch(shown, fresh) {
  patchNode(shown, fresh, new Map([...shown.querySelectorAll("[id]")].map((each) => [key(each), each])));
}

function key(node) {
  return `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
}

function patchNode(shown, fresh, known) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_BROWSERS.includes(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh, known);
}

function patchChildren(shown, fresh, known) {
  // Moving an element resets its scroll position, so the blanks between elements mustn't force it.
  const spare = Map.groupBy([...shown.childNodes].filter((node) => !isBlank(node)), key);
  const holdsAKnown = (node) => [...(node.querySelectorAll?.("[id]") ?? [])].some((each) => known.has(key(each)));
  const wanted = [...fresh.childNodes].map((node) => {
    if (isBlank(node)) return node;
    const match = known.get(key(node)) ?? spare.get(key(node))?.shift() ?? (holdsAKnown(node) && node.cloneNode());
    if (match) patchNode(match, node, known);
    return match || node;
  });
  const kept = new Set(wanted);
  for (const node of [...shown.childNodes]) if (!kept.has(node)) node.remove();
  let next = shown.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

function isBlank(node) {
  return node.nodeType === Node.TEXT_NODE && !node.nodeValue.trim();
}
