"""Draw the manual's pictures from the real `status` and the real page: python -m tests.picture"""

import os
import tempfile
from contextlib import chdir, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.text import Text

from os_sdlc.ledger.connection import Ledger
from tests.support.browser import browser, serve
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


BEFORE = """\
from decimal import Decimal


def total(cart):
    \"\"\"The cart's price, with the dearest item at half price.\"\"\"
    prices = [item.price for item in cart.items]
    return sum(prices) - max(prices) / 2
"""
AFTER = BEFORE.replace("sum(prices) - max(prices)", "sum(prices) - max(prices, default=Decimal(0))")
TEST = "def test_an_empty_cart_is_free():\n    assert total(Cart(items=[])) == 0\n"
HANDOFFS = {
    "reproduced": "An empty cart raises ValueError in total().",
    "done": "max() now has a default.",
    "pass": "Passes. The new test fails without the fix, and no other caller assumes an item.",
}


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        clean = {"PATH": os.environ["PATH"], "HOME": folder, "TERM": "xterm", "COLUMNS": "80"}
        Path(folder, ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        with (
            patch.dict(os.environ, {**clean, "FORCE_COLOR": "1"}, clear=True),
            closing(Project(Path(folder, "shop"))) as project,
            chdir(project.root),
        ):
            yield project


def draw_status(project):
    with patch.object(Ledger, "now", lambda _: datetime.now(UTC) + project.ahead):
        stage(project)
        table = project.run("status").out
    console = Console(record=True, width=80)
    console.print(Text.from_ansi(table.rstrip()))
    console.save_svg(
        CHECKOUT / "docs/status.svg", title="os-sdlc status", code_format=FRAME, unique_id="status"
    )


def draw_page(project):
    project.write("shop/cart.py", BEFORE)
    project.write("Makefile", "test:\n\t@echo 12 passed\n")
    project.commit()
    project.ok("start", "Fix the crash on empty carts", "--map", "bugfix", "--worktree")
    project.write(".os-sdlc/worktrees/1/shop/cart.py", AFTER)
    project.write(".os-sdlc/worktrees/1/tests/test_cart.py", TEST)
    for verdict in ("reproduced", "done", None, "pass"):
        id = project.steps(1)[0]["dispatch_id"]
        project.stop(id, verdict, HANDOFFS[verdict]) if verdict else project.ok(
            "gate", "--dispatch", id
        )
    with browser() as launched:
        page = launched.new_page(viewport={"width": 1040, "height": 940})
        serve(project, 0, "--steer").open(page, "/implementations/1")
        page.locator(".lines .k").last.wait_for()
        page.locator(".added button").first.click()
        page.keyboard.type("A cart with one item should not get the discount.")
        # The scratch folder's path would only distract.
        page.locator("#place").evaluate("line => line.remove()")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=CHECKOUT / "docs/page.png")


if __name__ == "__main__":
    for draw in (draw_status, draw_page):
        with scratch_project() as scratch:
            draw(scratch)
