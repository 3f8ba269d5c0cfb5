// A browser sends no header of ours when it follows a link, so it gets only this script, which asks
// again with the secret. That comes in the address's fragment, and stays with this origin.
{
  const KEY = "secret";
  const given = () => new URLSearchParams(location.hash.slice(1)).get(KEY);
  const dropFromAddress = () => history.replaceState(null, "", location.pathname + location.search);

  // It waits, and writes into the parser, so that anchors, Back and a reload keep their place.
  const ask = (secret) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href, false);
    request.setRequestHeader("X-Os-Sdlc-Secret", encodeURIComponent(secret));
    request.send();
    return request;
  };

  const secret = given();
  let reply = secret && ask(secret);
  // An old address must not replace a secret that works.
  if (reply && reply.status !== 403) localStorage.setItem(KEY, secret);
  else reply = ask(localStorage.getItem(KEY) ?? "none");
  window.cameByAnOldAddress = Boolean(secret) && secret !== localStorage.getItem(KEY);
  if (secret) dropFromAddress();
  document.write(reply.responseText);

  addEventListener("hashchange", () => {
    if (!given()) return;
    if (given() === localStorage.getItem(KEY) && reply.status !== 403) dropFromAddress();
    else location.reload();
  });
}
