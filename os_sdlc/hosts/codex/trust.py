"""Asking Codex which hooks it trusts. It alone knows how it fingerprints them."""

from contextlib import suppress

from os_sdlc.hosts.codex.server import answer_to
from os_sdlc.hosts.merging import is_our_hook
from os_sdlc.hosts.parts import OK, PROBLEM, WARNING, Finding
from os_sdlc.model import Json


def loaded_hooks() -> list[Json] | None:
    """The hooks that Codex loads here, each with its `trustStatus`. None if it won't say."""
    with suppress(LookupError, TypeError):
        places = answer_to("hooks/list", {})["result"]["data"]
        return [hook for place in places for hook in place["hooks"]]
    return None


def finding() -> Finding:
    check, remedy = "codex trust", "start codex here, trust the folder, and review /hooks"
    if (loaded := loaded_hooks()) is None:
        return Finding(check, WARNING, "Codex did not say which hooks it trusts", remedy)
    if not (ours := list(filter(is_our_hook, loaded))):
        message = "Codex loads none of the hooks: the folder is untrusted, or features.hooks is off"
        return Finding(check, PROBLEM, message, remedy)
    trusted = ("trusted", "managed")
    skipped = [
        each for each in ours if each.get("trustStatus") not in trusted or not each.get("enabled")
    ]
    if skipped:
        message = f"Codex skips {len(skipped)} of {len(ours)} hooks: untrusted, edited or disabled"
        return Finding(check, PROBLEM, message, remedy)
    return Finding(check, OK, f"all {len(ours)} hooks are trusted")
