"""The plain forms of the step loop's commands, read without click, which doubles their cost.

Anything else, and so every usage error, is left to click. A test holds that the two agree.
"""

_SHARED = {"--db": "db"}
_VALUES = {
    "subagent-start": {"--agent-id": "agent_id", "--transcript": "transcript", **_SHARED},
    "subagent-stop": {"--verdict": "verdict", "--content": "content", "--file": "file", **_SHARED},
    "next-step": _SHARED,
    "status": _SHARED,
}


def recognise(arguments: list[str]) -> tuple[str, dict[str, object]] | None:
    """The function of `loop` to call, and its arguments."""
    words = iter(arguments)
    command = next(words, "").replace("_", "-")
    if command not in _VALUES:
        return None
    ids: list[int] = []
    options: dict[str, object] = {}
    for word in words:
        if word == "--json":
            options["as_json"] = True
        elif word.isascii() and word.isdecimal() and len(word) < 19 and int(word):
            ids.append(int(word))
        elif word in _VALUES[command] and (value := next(words, None)) is not None:
            options[_VALUES[command][word]] = value
        else:
            return None
    if command == "status":
        return None if ids else ("status", options)
    if command == "next-step":
        return "next_step", {**options, "implementation_ids": tuple(ids)}
    if len(ids) != 1 or {"content", "file"} <= options.keys():
        return None
    return command.replace("-", "_"), {**options, "dispatch_id": ids[0]}
