"""A person's remarks on lines of a diff, as one note for an agent."""

from collections.abc import Iterable

from os_sdlc.model import Json
from os_sdlc.text import one_line


def with_remarks(note: str, remarks: Iterable[Json]) -> str:
    ordered = sorted(remarks, key=lambda each: (each["path"], each["line"]))
    return "\n\n".join(filter(None, (note.strip(), *map(_in_words, ordered))))


def _in_words(remark: Json) -> str:
    # The code is quoted too, since its line may have moved by the time that an agent reads this.
    where = f"{one_line(remark['path'], 1000)}:{remark['line']}"
    removed = " (a line that was removed)" if remark["removed"] else ""
    return f"{where}{removed}\n> {one_line(remark['code'])}\n{remark['text'].strip()}"
