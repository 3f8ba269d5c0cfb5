"""What ties an agent to its dispatch: its prompt's first line, or the runner's variables."""

# An agent may use other ledgers, as in its own tests, where the same id is another dispatch. So a
# dispatch is identified by its id together with the time at which it was handed out.
DISPATCH, DISPATCHED_AT = "OS_SDLC_DISPATCH", "OS_SDLC_DISPATCHED_AT"
_MARKER = "[os-sdlc dispatch "


def marker(dispatch_id: int) -> str:
    return f"{_MARKER}{dispatch_id}]"


def marked_dispatch(prompt: str) -> int | None:
    """The dispatch whose marker starts the prompt."""
    head = prompt.lstrip()[:40]
    number, closed, _ = head.removeprefix(_MARKER).partition("]")
    return int(number) if head.startswith(_MARKER) and closed and number.isdecimal() else None
