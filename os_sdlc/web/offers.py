"""What a page offers to do with a task, and how it knows that an offer is out of date."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from os_sdlc.model import Json
from os_sdlc.model.rows import DispatchRow, Overview, Row


def stamp(task: Overview, dispatches: Iterable[Row | DispatchRow]) -> str:
    """It changes whenever the task moves. A form carries the one that its page showed."""
    offered = crc32(repr(task["commands"]).encode(errors="replace"))
    return f"{task['implementation_state']}-{latest_id(dispatches)}-{offered}"


def latest_id(dispatches: Iterable[Row | DispatchRow]) -> int:
    return max((each["dispatch_id"] or 0 for each in dispatches), default=0)


class Resumption(NamedTuple):
    label: str
    arguments: Json


def resumptions(task: Overview) -> list[Resumption]:
    """A button for each `resume` among its commands, so that the page and `status` agree."""
    lines = (shlex.split(line)[1:] for line in task["commands"])
    return [_resumption(task, words[1:]) for words in lines if words[0] == "resume"]


def _resumption(task: Overview, words: list[str]) -> Resumption:
    flags = {word: words[at + 1 : at + 2] for at, word in enumerate(words) if word[:2] == "--"}
    first_flag = next((at for at, word in enumerate(words) if word in flags), len(words))
    ids = [int(word) for word in words[:first_flag]]
    if accept := flags.get("--accept"):
        label = f"Accept the late handoff of dispatch {accept[0]}"
        return Resumption(label, {"ids": ids, "accept": int(accept[0])})
    if "--no-wait" in flags:
        return Resumption("Stop waiting", {"ids": ids, "no_wait": True})
    whom = "" if ids == [task["implementation_id"]] else f" {', '.join(map(str, ids))}"
    return Resumption(f"Resume{whom}", {"ids": ids, "at": next(iter(flags.get("--at", ())), None)})
