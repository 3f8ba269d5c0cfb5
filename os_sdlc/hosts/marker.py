"""The line that starts an agent's prompt, and ties the agent to its dispatch."""

_MARKER = "[os-sdlc dispatch "


def marker(dispatch_id: int) -> str:
    return f"{_MARKER}{dispatch_id}]"


def marked_dispatch(prompt: str) -> int | None:
    """The dispatch whose marker starts the prompt."""
    head = prompt.lstrip()[:40]
    number, closed, _ = head.removeprefix(_MARKER).partition("]")
    return int(number) if head.startswith(_MARKER) and closed and number.isdecimal() else None
