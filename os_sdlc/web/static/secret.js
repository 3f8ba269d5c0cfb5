// Every request needs the secret, which enter.js has stored.

export function fetchWithSecret(url, options = {}) {
  const headers = { ...options.headers, "X-Os-Sdlc-Secret": localStorage.getItem("secret") ?? "none" };
  return fetch(url, { ...options, headers });
}
