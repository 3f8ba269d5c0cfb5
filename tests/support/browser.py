"""The real server, and a real browser."""

import json
import os
import re
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import SUITE_TMP, require
from tests.support.project import finish

MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]

expect.set_options(timeout=30_000)


class Site(NamedTuple):
    process: object
    port: int
    secret: str

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}"

    def open(self, page, path="/"):
        """As a person does who has followed the address that was printed."""
        page.goto(self.url(f"{path}#secret={self.secret}"))

    def get(self, path="/", method="GET", body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {"X-Os-Sdlc-Secret": self.secret, **headers}
        sent = {name: value for name, value in headers.items() if value is not None}
        connection.request(method, path, body, sent)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def act(self, name, form, **other_headers):
        headers = {"Origin": self.url(""), "Content-Type": "application/json", **other_headers}
        return self.get(f"/actions/{name}", "POST", json.dumps(form), **headers)


def serve(project, port=0, *flags, **options):
    process = project.spawn("web", "--port", port, *flags, **options)
    announced = re.search(r"http://127\.0\.0\.1:(\d+)/#secret=(\S+)", process.stdout.readline())
    assert announced, finish(process).err
    return Site(process, int(announced[1]), announced[2])


def steered(project, port=0):
    return serve(project, port, "--steer")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(page, id):
    return page.locator(f"#implementation-{id}")


def follow(page, link, **options):
    """Wait for the next page's script too: it is what hears keys and sends forms."""
    with page.expect_navigation():
        page.get_by_role("link", name=link, **options).first.click()


def refresh(page):
    """As the page does by itself every two seconds."""
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")


def press(page, name, says, within=None):
    """Press a button, and wait for the reply and for the refresh that follows it."""
    page.locator("#said").evaluate("box => box.replaceChildren()")
    button(within or page, name).click()
    expect(page.locator("#said")).to_contain_text(says)
    expect(page.locator("body.sending")).to_have_count(0)


def answering(page, accept=True):
    """Answer the next question that the page asks. The list then holds its words."""
    asked = []

    def answer(dialog):
        asked.append(dialog.message)
        dialog.accept() if accept else dialog.dismiss()

    page.once("dialog", answer)
    return asked


def stale_tab(page):
    """A second tab on the same page, which gets no more updates."""
    tab = page.context.new_page()
    tab.set_viewport_size(page.viewport_size)
    tab.route(
        "**/*",
        lambda it: it.abort() if "x-os-sdlc-refresh" in it.request.headers else it.continue_(),
    )
    tab.goto(page.url)
    return tab


def remark(page, code, text):
    page.locator(".lines > div", has_text=code).last.locator("button").click()
    page.keyboard.type(text)


def sticking_out(page):
    """What is wider than the screen, but for the map, which scrolls sideways."""
    return page.evaluate("""[...document.querySelectorAll("body *:not(.sideways *, .preview)")]
        .filter((each) => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth)
        .map((each) => each.outerHTML.slice(0, 120))""")


@contextmanager
def browser(home):
    with sync_playwright() as playwright:
        # Chromium puts a socket in TMPDIR, whose path must be short.
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": SUITE_TMP}
        launched = playwright.chromium.launch(
            executable_path=require("chromium"), args=_OFFLINE, env=env
        )
        yield launched
        launched.close()
