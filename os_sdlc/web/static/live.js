// Fetches this page again and again, and changes only what differs. Replacing it whole would lose
// scroll positions, selected text, focus and opened <details>.

const PAUSE_MS = 2000;
const PATIENCE_MS = 30000; // longer than the server waits for a locked ledger

function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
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

async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.querySelector("main") && page;
  } catch {
    return null;
  }
}

function showConnected(connected) {
  document.getElementById("live").hidden = !connected;
  document.getElementById("gone").hidden = connected;
}

async function refresh() {
  const page = await fetchPage();
  showConnected(Boolean(page));
  if (page) {
    document.title = page.title;
    patch(document.querySelector("main"), page.querySelector("main"));
  }
  setTimeout(refresh, PAUSE_MS);
}

showConnected(true);
setTimeout(refresh, PAUSE_MS);
