"""Who may act: a page of this very origin, in a browser that was given the secret."""

from hmac import compare_digest

from flask import request

# Never a cookie: a browser would send that to an agent's server on another port too.
SECRET_HEADER = "X-Os-Sdlc-Secret"


def has_the_secret(secret: str | None) -> bool:
    given = request.headers.get(SECRET_HEADER, "")
    return secret is not None and compare_digest(given.encode(), secret.encode())


def may_act(secret: str | None) -> bool:
    return has_the_secret(secret) and request.origin == f"http://{request.host}"
