"""Building the tree of a YAML or JSON list: every value is text, and knows its line."""

from os_sdlc.backlog.entries import MAX_TASKS, too_many
from os_sdlc.mapfile.document import MAX_DEPTH, Value
from os_sdlc.mapfile.mistakes import Mistakes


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
        value.data = items if is_list else self._mapping(items)
        value.size = 1 + sum(each.size for each in items)

    def _mapping(self, items: list[Value]) -> dict[str, Value]:
        entries: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.data, str):
                self._mistakes.add(key.line, "a field must have a name", "write `name: value`")
            elif key.data == "<<":
                merged = self._merged(value)
            elif key.data in entries:
                message = f"'{key.data}' is repeated (first on line {entries[key.data].key_line})"
                self._mistakes.add(key.line, message, "remove one, or begin a new task with `- `")
            else:
                value.key_line = key.line
                entries[key.data] = value
        return merged | entries

    def _merged(self, sources: Value) -> dict[str, Value]:
        merged: dict[str, Value] = {}
        for source in sources.data if isinstance(sources.data, list) else [sources]:
            if isinstance(source.data, dict):
                merged = source.data | merged
            else:
                self._mistakes.add(source.line, "<< merges mappings only", "point it at a mapping")
        return merged
