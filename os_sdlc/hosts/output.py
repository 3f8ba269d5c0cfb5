"""What a headless agent prints."""

import re
from typing import NamedTuple

from os_sdlc.ledger.handoffs import Usage

_EXHAUSTED = (
    r"(?i)(?<![\w./:-])(429|rate[ _-]limit(ed|_error|_exceeded)?|(insufficient_)?quota|usage limit"
    r"|hit your .{0,20}limit|credit balance)(?![\w/]|\.\w)"
)


class Report(NamedTuple):
    """How a headless agent says that it ended."""

    message: str = ""
    error: str | None = None
    usage: Usage = Usage()

    @property
    def exhausted(self) -> bool:
        return bool(re.search(_EXHAUSTED, self.error or ""))
