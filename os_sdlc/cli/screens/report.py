"""The report, for a terminal and as Markdown."""

import re
from collections.abc import Iterator

from rich.text import Text

from os_sdlc.cli.screens import terminal
from os_sdlc.client import Client
from os_sdlc.model.rows import Report
from os_sdlc.text import one_line, printable
from os_sdlc.views import report_words as words

_INDENT = " " * 6
_STYLES = {words.NEEDS_YOU: "yellow", words.FAILED: "red", words.LANDED: "green"}


def report_lines(report: Report, client: Client, *, short: bool = False) -> Iterator[Text]:
    columns = terminal.width()
    yield Text(words.opening(report, short=short), "bold")
    for heading, count, entries, rest in words.sections(
        report, client.command, client.repository, short=short
    ):
        style = _STYLES.get(heading, "")
        yield Text(f"\n{heading} ({count})" if count else f"\n{heading}", f"bold {style}")
        for entry in entries:
            yield from _entry_lines(entry, style, columns)
        if rest:
            yield Text(_INDENT + printable(rest), "dim")
    if closing := words.closing(report, client.command):
        yield Text(printable("\n".join(["", *closing])))


def _entry_lines(entry: words.Entry, style: str, columns: int) -> Iterator[Text]:
    """Facts share a line with the title or a labelled command, so that a night fits a screen."""
    commands = list(map(printable, entry.commands))
    facts_go_below = bool(entry.label and commands)
    facts = Text("" if facts_go_below else entry.facts, "dim")
    about = Text(", ").join(each for each in (Text(entry.state, style), facts) if each)
    if entry.id is None:
        yield from terminal.note(f"{entry.title} ({about})" if about else entry.title, columns, "")
    else:
        title = terminal.fitted(entry.title, columns - len(_INDENT), "bold")
        fits = len(_INDENT) + title.cell_len + 2 + about.cell_len <= columns
        gap = "" if not about else "  " if fits else f"\n{_INDENT}"
        yield Text.assemble(f"{entry.id:>4}  ", title, gap, about)
    for note in entry.notes:
        if note.startswith(words.POINTERS):
            yield Text(_INDENT + one_line(note, 4096), "dim")
        else:
            yield from terminal.note(note, columns, "")
    if facts_go_below:
        yield Text.assemble((f"{_INDENT}{entry.facts}  {entry.label}: ", "dim"), commands.pop(0))
    yield from (Text(_INDENT + command, "bold") for command in commands)


def as_markdown(report: Report, client: Client) -> str:
    """Lists, since chats have no tables."""
    blocks = [f"**{words.opening(report).replace('<', 'under ')}**"]
    for heading, count, entries, rest in words.sections(report, client.command, client.repository):
        blocks.append(f"### {heading} ({count})" if count else f"### {heading}")
        blocks += filter(None, ("\n".join(map(_as_an_item, entries)), _with_its_command(rest)))
    return "\n\n".join([*blocks, *map(_with_its_command, words.closing(report, client.command))])


def _as_an_item(entry: words.Entry) -> str:
    name = "" if entry.id is None else f"Task {entry.id}: "
    about = (entry.state and f"**{entry.state}**", entry.facts.replace("<", "under "))
    lines = [", ".join(filter(None, (f"- {name}{_literal(entry.title)}", *about)))]
    lines += [f"  - {_literal(note)}" for note in entry.notes]
    label = f"{entry.label.capitalize() or 'Run'}: "
    for command in map(printable, entry.commands):
        if "\n" in command:  # a span would join its lines
            fence = _marks_around(command, least=3)
            lines += [
                f"  - {label}",
                *(f"    {each}" for each in (fence, *command.split("\n"), fence)),
            ]
        else:
            lines.append(f"  - {label}{_literal(command)}")
    return "\n".join(lines)


def _with_its_command(sentence: str) -> str:
    before, name, after = sentence.partition("os-sdlc ")
    return before + _literal(name + after) if name else sentence


def _literal(text: str) -> str:
    """A code span. Escapes would not do: GitHub finds mentions, issues and links after them."""
    marks, text = _marks_around(text), re.sub(r"[\n\u2028\u2029]", " ", printable(text))
    space = " " if len(marks) > 1 else ""
    return f"{marks}{space}{text}{space}{marks}" if text else ""


def _marks_around(text: str, least: int = 1) -> str:
    return "`" * max([least, *(len(each) + 1 for each in re.findall("`+", text))])
