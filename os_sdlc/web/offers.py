"""What a page offers to do with a task, and how it knows that an offer is out of date."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from os_sdlc.model import Json, LandingState
from os_sdlc.model.phrases import YOUR_ANSWER, tasks_in_words
from os_sdlc.model.rows import DispatchRow, Overview, Row


def stamp(task: Overview, dispatches: Iterable[Row | DispatchRow]) -> str:
    """It changes whenever the task moves. A form carries the one that its page showed."""
    shown = task["commands"], task["concerns"], task["landing"], task["not_landed"]
    latest = max((each["dispatch_id"] or 0 for each in dispatches), default=0)
    return f"{task['implementation_state']}-{latest}-{crc32(ascii(shown).encode())}"


def can_be_reverted(task: Overview) -> bool:
    is_its_own = not (task["parent_id"] or task["pull_request"] or task["current_node"])
    return task["landing"] == LandingState.LANDED and is_its_own


def replies(task: Overview) -> list[str]:
    """The verdicts that take a person's words to the agent that asked."""
    answers = zip(task["verdicts"], task["commands"], strict=False)
    return [verdict for verdict, command in answers if shlex.split(command)[-1] == YOUR_ANSWER]


class Resumption(NamedTuple):
    label: str
    arguments: Json
    is_plain: bool = False  # it resumes this task, at the usual node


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
    if "--note" in flags:
        return Resumption("Answer", {"is_a_reply": True})
    if "--no-wait" in flags:
        return Resumption("Stop waiting", {"ids": ids, "no_wait": True})
    arguments = {"ids": ids, "at": next(iter(flags.get("--at", ())), None)}
    if ids == [task["implementation_id"]]:
        return Resumption("Resume", arguments, is_plain=True)
    return Resumption(f"Resume {tasks_in_words(ids)}", arguments)
