"""Markdown files that are one task each, with front matter, and folders of them."""

import os
import re
from typing import NamedTuple

from os_sdlc.backlog import checklist, forms, tree
from os_sdlc.backlog.entries import BOX, MAX_BYTES, NOT_A_TASK, BacklogMistakes, Listing, decoded
from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import InvalidMap, Mistakes
from os_sdlc.model.starting import Entry
from os_sdlc.system.inputs import check_size, read_bytes

SUFFIXES = (".md", ".markdown")

_FRONT_MATTER = re.compile(
    r"(?m)\s*+---[ \t]*+\n(?=(?:[ \t]*+(?:#.*+)?\n)*+[\w\"'][\w\"' -]*+:)"
    r"(?P<fields>(?s:.){0,100000}?)^(?:---|\.\.\.)[ \t]*+$"
)
_FIELD = re.compile(r"(?m)^([\w\"'][\w\"' -]*+):.*+(?:\n(?![\w\"']).*+)*+")
_MARKER = re.compile(r"(?m)^<!-- [A-Z_:]+:(?:BEGIN|END) --> *+$\n?")  # Backlog.md's


class FrontMatter(NamedTuple):
    fields: str  # on the lines that they have in the file
    end: int

    @property
    def has_a_title(self) -> bool:
        return "title" in map(forms.folded, _FIELD.findall(self.fields))


def front_matter(text: str, mistakes: Mistakes) -> FrontMatter | None:
    if not (found := _FRONT_MATTER.match(text)):
        if re.match(r"(?i)\s*+---\s++(?:id|title):", text):
            mistakes.stop(1, "the front matter is never closed", "end it with a line of ---")
        return None
    above = "\n" * text.count("\n", 0, found.start("fields"))
    return FrontMatter(above + found["fields"], found.end())


def read_task(text: str, front: FrontMatter, listing: Listing, mistakes: Mistakes) -> None:
    """`mistakes` are those of this one file."""
    # What we don't read need not be valid YAML, and `assignee: @ann` is not.
    wanted = _FIELD.sub(
        lambda each: (
            each[0] if forms.folded(each[1]) in forms.FIELDS else "\n" * each[0].count("\n")
        ),
        front.fields,
    )
    fields = tree.plain(tree.yaml_documents(wanted, mistakes)[0])
    if not isinstance(fields, dict):
        mistakes.stop(1, "the front matter must be a mapping", "put a space after each colon")
    body = _MARKER.sub("", text[front.end :]).strip()
    record = {**forms.record_of(fields), "body": body}
    is_a_list = re.search(BOX, body) and not re.search(f"(?i){checklist.CRITERIA}", body)
    if is_a_list and not record.keys() & {"id", "status"} and mistakes is listing.mistakes:
        remedy = "to start each of its items instead, remove the title"
        mistakes.warn(1, "the front matter has a title, so this file is one task", remedy)
    file = "" if mistakes is listing.mistakes else mistakes.path
    forms.read_record(record, 1, forms.PLAIN, listing, file=file)


def read_folder(folder: str, listing: Listing) -> None:
    """Its own files; or if none is a task, those of `tasks` in it, as Backlog.md has them."""
    found = _contents(folder)
    files = {each.path for each in found if each.name.lower().endswith(SUFFIXES) and each.is_file()}
    check_size(sum(map(os.path.getsize, files)), MAX_BYTES, "backlog")
    others = []
    for each in found:
        if not (each.path in files and _read_file(each.path, listing)):
            others.append(Entry(1, each.name, file=each.path))
    if len(others) < len(found):
        for other in others:
            listing.skip(other, NOT_A_TASK)
    elif os.path.isdir(inner := os.path.join(folder, "tasks")) and not os.path.islink(inner):
        read_folder(inner, listing)
    else:
        message = "no Markdown file in this folder has front matter with a title"
        listing.mistakes.stop(1, message, "for a checklist or an export, name the file itself")


def _contents(folder: str) -> list[os.DirEntry[str]]:
    """In the order of their numbers: task-2 is before task-10."""
    try:
        found = [each for each in os.scandir(folder) if not each.name.startswith(".")]
    except OSError as error:
        message = f"can't read the backlog {folder}: {error.strerror}"
        raise Problem("unreadable_file", message, "name a folder that you can read") from None
    return sorted(
        found, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.name.lower())
    )


def _read_file(path: str, listing: Listing) -> bool:
    """Whether it is meant as a task."""
    mistakes = BacklogMistakes(path)
    try:
        text = decoded(read_bytes(path, MAX_BYTES, "backlog"), mistakes)
        if not ((front := front_matter(text, mistakes)) and front.has_a_title):
            return False
        read_task(text, front, listing, mistakes)
        mistakes.raise_any()
    except InvalidMap as invalid:
        listing.mistakes.include(invalid)
    listing.mistakes.warnings |= mistakes.warnings
    return True
