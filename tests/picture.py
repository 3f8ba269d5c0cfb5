"""Draw docs/status.svg from the real `status`: python -m tests.picture"""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.text import Text

from os_sdlc.ledger.connection import Ledger
from tests.support.programs import CHECKOUT
from tests.support.project import Project

# It holds no font, so that the picture loads nothing from outside.
FRAME = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, monospace; white-space: pre }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def stage(project):
    def work(id, *verdicts):
        for verdict in verdicts:
            step = project.steps(id)[0]
            project.advance(minutes=3)
            if step["command"]:
                project.ok("gate", "--dispatch", step["dispatch_id"])
            else:
                project.stop(step["dispatch_id"], verdict)

    def start(task, map="feature"):
        return project.ok("start", task, "--map", map, "--set", "check=true")["implementation_id"]

    work(start("Fix the crash on empty carts", "bugfix"), "reproduced", "done", "pass", "pass")
    work(start("Speed up search"), "done", "done")
    project.ok("subagent-stop", project.steps(2)[0]["dispatch_id"])
    work(start("Add CSV export"), "done", "done", "done", "pass", "pass")
    project.ok("subagent-start", project.steps(3)[0]["dispatch_id"])
    project.advance(seconds=8)


def main():
    with tempfile.TemporaryDirectory() as folder:
        clean = {"PATH": os.environ["PATH"], "HOME": folder, "TERM": "xterm", "COLUMNS": "80"}
        Path(folder, ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        with patch.dict(os.environ, {**clean, "FORCE_COLOR": "1"}, clear=True):
            project = Project(Path(folder, "shop"))
            os.chdir(project.root)
            with patch.object(Ledger, "now", lambda _: datetime.now(UTC) + project.ahead):
                stage(project)
                table = project.run("status").out
    console = Console(record=True, width=80)
    console.print(Text.from_ansi(table.rstrip()))
    console.save_svg(
        CHECKOUT / "docs/status.svg", title="os-sdlc status", code_format=FRAME, unique_id="status"
    )


if __name__ == "__main__":
    main()
