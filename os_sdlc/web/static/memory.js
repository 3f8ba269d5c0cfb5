// What this browser remembers of one ledger: drafts, remarks, and which diffs it has shown.

const prefixed = (key) => `${document.documentElement.dataset.ledger} ${key}`;

export function recall(key) {
  return JSON.parse(localStorage.getItem(prefixed(key)));
}

export function remember(key, value) {
  localStorage.setItem(prefixed(key), JSON.stringify(value));
}

export function forget(key) {
  localStorage.removeItem(prefixed(key));
}
