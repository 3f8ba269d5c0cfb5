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


@contextmanager
def browser():
    with sync_playwright() as playwright:
        env = {**os.environ, "TMPDIR": SUITE_TMP}  # Chromium puts a socket there
        launched = playwright.chromium.launch(
            executable_path=require("chromium"), args=_OFFLINE, env=env
        )
        yield launched
        launched.close()
