"""Building the tree of a YAML or JSON list: every value is text, and knows its line."""

from os_sdlc.backlog.entries import MAX_TASKS, too_many
from os_sdlc.mapfile.document import MAX_DEPTH, Value, mapping_of
from os_sdlc.mapfile.mistakes import Mistakes

_IF_REPEATED = "remove one, or begin a new task with `- `"


class Tree:
    """A parser tells it what comes, in order. It refuses too many tasks before the rest is read."""

    def __init__(self, mistakes: Mistakes) -> None:
        self.documents: list[Value] = []
        self._mistakes = mistakes
        self._open: list[tuple[Value, list[Value]]] = []  # each with the items of its parent
        self._items = self.documents

    def add(self, value: Value) -> None:
        self._items.append(value)
        if len(self._open) == 1 and len(self._items) > MAX_TASKS:
            raise too_many(self._mistakes.path)

    def open(self, line: int) -> Value:
        """Begin a list or a mapping."""
        if len(self._open) == MAX_DEPTH:
            message = f"the backlog is nested deeper than the limit of {MAX_DEPTH} levels"
            self._mistakes.stop(line, message, "flatten it")
        self.add(value := Value(line))
        self._open.append((value, self._items))
        self._items = []
        return value

    def close(self, *, is_list: bool) -> None:
        items = self._items
        value, self._items = self._open.pop()
        value.data = items if is_list else mapping_of(items, self._mistakes, _IF_REPEATED)
        value.size = 1 + sum(each.size for each in items)
