// Changes only what differs. Replacing a page whole would lose scroll positions, selected text,
// focus, typed text and opened <details>. What has `data-keep` belongs to a script, and is left alone.

export function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  // Moving an element resets its scroll position, so the blanks between elements mustn't force it.
  const solid = (parent) => [...parent.childNodes].filter((node) => !isBlank(node));
  const spare = Map.groupBy(solid(shown), key);
  const wanted = [...fresh.childNodes].map((node) => {
    const match = !isBlank(node) && spare.get(key(node))?.shift();
    if (match) patch(match, node);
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
