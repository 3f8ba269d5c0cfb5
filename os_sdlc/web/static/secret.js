// The secret comes in the address's fragment, which a browser never sends, and stays with this origin.

const KEY = "secret";

export function takeSecret() {
  const given = new URLSearchParams(location.hash.slice(1)).get(KEY);
  if (!given) return;
  localStorage.setItem(KEY, given);
  history.replaceState(null, "", location.pathname + location.search);
}

export function hasSecret() {
  return localStorage.getItem(KEY) !== null;
}

export function withSecret(headers) {
  return { ...headers, "X-Os-Sdlc-Secret": localStorage.getItem(KEY) ?? "" };
}
