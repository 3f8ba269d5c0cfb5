"""The project's own files."""

import re

from tests.support.programs import CHECKOUT

SOURCES = [path for path in (CHECKOUT / "os_sdlc").rglob("*.py") if "migrations" not in path.parts]


def blocks(page, language="sh"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (CHECKOUT / page).read_text())
