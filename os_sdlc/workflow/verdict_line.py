"""Reading the line `verdict: NAME` that ends a final message, through any Markdown around it."""

import re
from collections.abc import Collection

# Before the label: a quote, a heading, a list item, emphasis or code. A strike-through takes a
# verdict back, and a bare + or - marks a line of a diff, so neither is here.
_LABEL = r"(?i)(?:[\s>#*_`]|[-+]\s|\d+[.)]\s)*+verdict[\s*_`]*"
_AROUND_THE_NAME = " \t*_`#."
_FENCE = r"\s*(?:`{3,}+|~{3,}+)[\w-]*\s*"
_CLOSING_LINE = r"\s*(?:`{3,}|~{3,}|-{3,}|={3,}|\*{3,}|_{3,})"  # a fence, a rule or an underline


def split(message: str, verdicts: Collection[str]) -> tuple[str, str] | None:
    """The content and the verdict. None unless the last line is only that, under some content."""
    content, last_line = _last_line(message)
    closing = ""
    if re.fullmatch(_CLOSING_LINE, last_line):
        closing = last_line
        content, last_line = _last_line(content)
    label, _, name = last_line.partition(":")
    if not (re.fullmatch(_LABEL, label) and (verdict := _named(name, verdicts))):
        return None
    if re.fullmatch(_FENCE, closing):
        above, line = _last_line(content)
        # A block that held only the verdict goes with it. One that held more must stay closed.
        content = above if re.fullmatch(_FENCE, line) else content and f"{content}\n{closing}"
    return (content, verdict) if content else None


def _last_line(text: str) -> tuple[str, str]:
    above, _, line = text.rstrip().rpartition("\n")
    return above.rstrip(), line


def _named(written: str, verdicts: Collection[str]) -> str | None:
    written = written.strip().lower()
    if written in verdicts:
        return written
    # A name may itself begin or end with a mark, so look for each name rather than strip marks.
    written = written.replace("\\_", "_")
    found = []
    for verdict in verdicts:
        before, name, after = written.partition(verdict)
        if name and not (before + after).strip(_AROUND_THE_NAME):
            found.append(verdict)
    return found[0] if len(found) == 1 else None
