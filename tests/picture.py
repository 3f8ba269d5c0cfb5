"""Draw the manual's pictures from the real `status` and the real page: python -m tests.picture"""

import os
import tempfile
from contextlib import chdir, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import expect
from rich.console import Console
from rich.text import Text

from os_sdlc.ledger.connection import Ledger
from tests.support.browser import browser, press, remark, steered
from tests.support.concerns import CI
from tests.support.landing import Shop, put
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
MENDED = AFTER.replace(
    "    return", "    if len(prices) < 2:\n        return sum(prices, Decimal(0))\n    return"
).replace(", default=Decimal(0)", "")
REVIEW = "Passes. The new test fails without the fix, and no other caller assumes an item."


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


NIGHT = """
name: ship
vars: {check: make test}
nodes:
  implement: {agent: programmer, max_visits: 3, edges: {done: check}}
  check: {verify: '${check}', max_visits: 3, edges: {pass: review, fail: implement}}
  review: {agent: reviewer, max_visits: 3, edges: {pass: complete, fail: implement}}
"""
FOLLOW_UP = "Did it.\n```follow-ups\nRemove the unused XML exporter\n```"
QUESTION = "Should the export use commas, or semicolons as the old one did?"


def night(project):
    """Tasks as a morning finds them. Return what plays a task's agents to its end."""
    shop = Shop(project)
    shop.commit({"shop/cart.py": BEFORE, "Makefile": "test:\n\t@echo 12 passed\n"})

    def start(task):
        return project.start(NIGHT, "--worktree", task=task)

    def finish(id, files, handoff="Did it."):
        put(shop.worktree(id), files)
        project.stop(project.steps(id)[0]["dispatch_id"], "done", handoff)
        shop.gate(id)
        project.stop(project.steps(id)[0]["dispatch_id"], "pass", REVIEW)
        return id

    finish(
        start("Fix the crash on empty carts"), {"shop/cart.py": AFTER, "tests/test_cart.py": TEST}
    )
    project.stop(project.steps(start("Add CSV export"))[0]["dispatch_id"], "question", QUESTION)
    shop.land(finish(start("Cache packages in CI"), CI), gives="blocked")
    shop.land(finish(start("Speed up search"), {"shop/search.py": BEFORE * 3}, FOLLOW_UP))
    project.ok("subagent-start", project.steps(start("Send receipts by email"))[0]["dispatch_id"])
    return finish


def draw_pages(project):
    finish = night(project)
    with browser(project.root.parent) as launched:
        page = launched.new_page(viewport={"width": 1200, "height": 900})
        (site := steered(project)).open(page)
        expect(page.locator(".change:empty")).to_have_count(0)
        page.locator("footer").evaluate("line => line.remove()")  # a scratch folder's path
        page.screenshot(path=CHECKOUT / "docs/board.png", full_page=True)

        page.goto(site.url("/implementations/1"))
        remark(page, "default=", "A cart with one item should not get the discount.")
        press(page, "Send back", "sent back")
        finish(1, {"shop/cart.py": MENDED})
        page.reload()
        page.locator("#versions ~ .file .k").last.wait_for()
        page.locator("#place").evaluate("line => line.remove()")
        page.evaluate("scrollTo(0, 0)")
        page.set_viewport_size({"width": 1200, "height": 815})
        page.screenshot(path=CHECKOUT / "docs/page.png")


if __name__ == "__main__":
    for draw in (draw_status, draw_pages):
        with scratch_project() as scratch:
            draw(scratch)
