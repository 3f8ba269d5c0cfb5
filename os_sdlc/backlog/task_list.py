"""The list of tasks in a handoff. It is a backlog's list, without what could choose a command."""

import re
from textwrap import dedent

from os_sdlc.backlog import links, reading
from os_sdlc.backlog.entries import BacklogMistakes, Entry

MAX_CHILDREN = 200
_BLOCK = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})[ \t]*tasks[ \t]*\n(.*?)^[ \t]*\1[ \t]*$")


def tasks_in(handoff: str) -> list[Entry] | None:
    """Those of its last block marked `tasks`; None if it has none. Raises if that is bad."""
    if not (blocks := _BLOCK.findall(handoff)):
        return None
    mistakes = BacklogMistakes("tasks.yaml")
    entries = reading.read(dedent(blocks[-1][1]).encode(), mistakes)
    for each in entries:
        if each.map or each.vars:
            mistakes.add(each.line, "a task can't choose a map or a var", "remove `map` and `set`")
    if len(entries) > MAX_CHILDREN:
        mistakes.stop(1, f"the list is over the limit of {MAX_CHILDREN} tasks", "join some")
    links.check_links(entries, (), mistakes)
    mistakes.raise_any()
    return entries
