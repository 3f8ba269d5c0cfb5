"""Reading the line `verdict: NAME` that ends a final message, through any Markdown around it."""

import re
from collections.abc import Collection

from os_sdlc.model import Node
from os_sdlc.workflow.kinds import allowed_verdicts

# Before the label: a quote, a heading, a list item, emphasis or code. A strike-through takes a
# verdict back, and a bare + or - marks a line of a diff, so neither is here.
_LABEL = r"(?i)(?:[\s>#*_`]|[-+]\s|\d+[.)]\s)*+verdict[\s*_`]*"
_QUOTED_OR_LISTED = r"\s*(?:>|[-+*]\s|\d+[.)]\s)"
_AROUND_THE_NAME = " \t*_`#."
_FENCE = r"\s*(?:`{3,}+|~{3,}+)[\w-]*\s*"
_CLOSING_LINE = r"\s*(?:`{3,}|~{3,}|-{3,}|={3,}|\*{3,}|_{3,})"  # a fence, a rule or an underline


def split_verdict_line(node: Node, message: str) -> tuple[str, str] | None:
    """The content and the verdict of a message whose last line is `verdict: NAME`."""
    return split(message, allowed_verdicts(node))


def split(message: str, verdicts: Collection[str]) -> tuple[str, str] | None:
    """The content and the verdict. None unless the last line is only that, under some content."""
    content, last_line = _last_line(message)
    closing = ""
    if re.fullmatch(_CLOSING_LINE, last_line):
        closing = last_line
        content, last_line = _last_line(content)
    if not (verdict := _declared_by(last_line, verdicts)):
        return None
    if _may_be_cited(last_line, closing, content, verdicts):
        return None
    if re.fullmatch(_FENCE, closing):
        above, line = _last_line(content)
        # A block that held only the verdict goes with it. One that held more must stay closed.
        content = above if re.fullmatch(_FENCE, line) else content and f"{content}\n{closing}"
    return (content, verdict) if content else None


def _declared_by(line: str, verdicts: Collection[str]) -> str | None:
    label, _, name = line.partition(":")
    return _named(name, verdicts) if re.fullmatch(_LABEL, label) else None


def _may_be_cited(line: str, closing: str, above: str, verdicts: Collection[str]) -> bool:
    """Whether the line may be someone else's words, a program's output, or one of a list."""
    fenced, before = re.fullmatch(_FENCE, closing), _last_line(above)[1]
    if not (fenced or re.match(_QUOTED_OR_LISTED, line)):
        return False
    if fenced and not any(re.fullmatch(_FENCE, each) for each in (before, above.split("\n")[0])):
        return True  # the block holds more than the verdict, and less than the whole message
    if line.lstrip().startswith(">") and before.endswith(":"):
        return True
    others = {_declared_by(each, verdicts) for each in above.splitlines()}
    return bool(others - {None, _declared_by(line, verdicts)})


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
