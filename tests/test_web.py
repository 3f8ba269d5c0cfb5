"""web: the real server, asked over HTTP and shown in a real browser."""

import json
import os
import re
import signal
import socket
from http.client import HTTPConnection
from itertools import combinations
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright

from os_sdlc.web.journal import LOG_BYTES
from tests.support.postgres import PASSWORD
from tests.support.programs import require
from tests.support.project import finish

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"
COUNTING = "nodes: {count: {run: seq 100000, edges: {pass: more}}, more: {edges: {done: complete}}}"

expect.set_options(timeout=30_000)


class Site(NamedTuple):
    process: object
    port: int

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}"

    def get(self, path="/", method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response


def serve(project, port=0, **options):
    process = project.spawn("web", "--port", port, **options)
    announced = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())
    assert announced, finish(process).err
    return Site(process, int(announced[1]))


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        # Chromium puts a socket in TMPDIR, and the test's own has too long a path for one.
        env = {**os.environ, "TMPDIR": "/tmp"}
        browser = playwright.chromium.launch(
            executable_path=require("chromium"), args=OFFLINE, env=env
        )
        yield browser.new_page(viewport={"width": 1200, "height": 500})
        browser.close()


def test_with_no_ledger_it_says_how_to_start_and_creates_nothing(project):
    site = serve(project)
    assert "os-sdlc start" in site.get().text
    assert site.get("/implementations/1").status == 404
    assert not (project.root / ".os-sdlc").exists()
    project.ok("init")
    assert "os-sdlc start" in site.get().text


def test_a_request_reaps_first_and_no_password_is_shown(project, each_database):
    site = serve(project)
    project.expire(project.begin())
    pages = [site.get(path).text for path in ("/", "/implementations/1")]
    assert project.sql("SELECT settled_by FROM dispatches WHERE id = 1") == [("reaper",)]
    for text in pages:
        assert "deadline_exceeded" in text
        assert "os-sdlc answer 2 abandon" in text
        assert PASSWORD not in text


def test_looking_hands_out_nothing_and_nothing_can_be_posted(project):
    project.start()
    site = serve(project)
    for path in ("/", "/implementations/1"):
        assert (site.get(path).status, site.get(path, "POST").status) == (200, 405)
    assert project.sql("SELECT id FROM dispatches") == []


def test_it_answers_only_to_its_own_names(project):
    project.start()
    site = serve(project)
    assert "Add CSV export" in site.get(Host=f"localhost:{site.port}").text
    for host in ("example.test", "localhost.example.test"):
        for path in ("/", "/implementations/1", "/nowhere", "/static/live.js"):
            refusal = site.get(path, Host=host)
            assert refusal.status == 400
            assert "shop" not in refusal.text
    policy = site.get().headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_what_isnt_there_is_a_clear_page(project):
    project.start()
    site = serve(project)
    for path in ("/implementations/2", f"/implementations/{10**30}", "/implementations/x"):
        response = site.get(path)
        assert response.status == 404
        assert "Back to the board" in response.text


def test_a_damaged_ledger_is_a_page_with_the_remedy(project):
    project.write(".os-sdlc/ledger.db", "not a database " * 100)
    response = serve(project).get()
    assert response.status == 503
    assert "restore a backup" in response.text


def test_a_refused_password_is_in_neither_the_page_nor_the_output(project, postgres_server):
    site = serve(project, env={"OS_SDLC_DB": postgres_server.url("postgres", "wr0ng-secret")})
    response = site.get()
    site.process.terminate()
    assert response.status == 503
    assert "connect to the ledger postgresql://team@" in response.text
    assert "wr0ng-secret" not in response.text + str(finish(site.process))


def test_a_port_in_use_says_so(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = project.call("web", "--port", port)
    assert result.status == 1
    assert f"port {port} is in use" in result.err
    assert "os-sdlc web --port 0" in result.err


def test_a_missing_extra_is_named(project):
    project.write("without/flask.py", "raise ModuleNotFoundError(name='flask')")
    result = project.call("web", "--port", 0, env={"PYTHONPATH": "without"})
    assert result.status == 1
    assert "the `web` extra" in result.err


def test_ctrl_c_ends_it_quietly(project):
    site = serve(project, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    site.get()
    site.process.send_signal(signal.SIGINT)
    assert finish(site.process) == (0, "", "")


def test_logs_and_handoffs_are_bounded_and_late_ones_are_shown(project):
    project.run("gate", "--dispatch", project.begin(COUNTING))
    project.expire(2)
    project.stop(2, content="First try.")
    project.stop(2, content="Too slow. " * 100_000)
    text = serve(project).get("/implementations/1").text
    log = re.search(r'class="text tail"><pre>(.*?)</pre>', text, re.DOTALL)[1]
    assert log.endswith("99999\n100000")
    assert len(log) <= LOG_BYTES
    assert (text.count("Late handoff (done)"), "First try." in text) == (2, True)
    assert "os-sdlc handoff 2 --late" in text
    assert len(text) < 100_000


def test_another_machines_log_path_is_not_read_here(project):
    project.begin()
    project.sql("UPDATE dispatches SET log_path = :path", path=str(project.write("log", "Mine.")))
    site = serve(project)
    assert "Mine." in site.get("/implementations/1").text
    project.sql("UPDATE implementations SET machine = 'far'")
    assert "Mine." not in site.get("/implementations/1").text


def test_the_board_puts_what_needs_you_first_and_leads_to_the_path_taken(project, page):
    project.stop(project.begin(task="Done already"))
    project.begin(task="Under way")
    project.stop(
        project.stop(project.begin(task="Stuck"), "again")["next"][0]["dispatch_id"], "error"
    )
    page.goto(serve(project).url())
    expect(page.locator(".task a")).to_have_text(["Stuck", "Under way", "Done already"])
    assert page.title().startswith("(1) ")
    page.get_by_role("link", name="Stuck").click()
    expect(page.locator(".edge.taken text")).to_have_text(["again", "error"])
    expect(page.locator(".edge.error title")).to_have_text(
        ["triage: error (implicit) → failed", "work: error → triage"]
    )
    expect(page.locator(".box.here .name")).to_have_text("triage")
    expect(page.locator(".step h3")).to_have_text(["work", "work", "triage"])


def test_markup_stays_text_and_nothing_is_fetched_from_elsewhere(project, page):
    map = json.dumps({"name": MARKUP, "nodes": {MARKUP: {"edges": {MARKUP: "complete"}}}})
    project.stop(project.begin(map, task=f"{MARKUP}\x1b[31m"), MARKUP, f"</pre>{MARKUP}\u202e")
    site, urls, complaints = serve(project), [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    for path in ("/", "/implementations/1"):
        page.goto(site.url(path))
        expect(page.locator("main")).to_contain_text(f"{MARKUP}␛[31m")
        assert page.locator("main img").count() == 0
    assert page.locator("#handoff-1 pre").text_content() == f"</pre>{MARKUP}\ufffd"
    assert page.locator(".box title").first.text_content().startswith(MARKUP)
    assert [url for url in urls if not url.startswith(site.url())] == complaints == []


def test_it_updates_by_itself_and_keeps_the_readers_place(project, page):
    project.run("gate", "--dispatch", project.begin(COUNTING))
    page.goto(serve(project).url("/implementations/1"))
    page.locator("#log-1 summary").click()
    log = page.locator("#log-1 .text")
    log.evaluate("log => { log.scrollTop = -500; scrollTo(0, 200) }")
    place = log.bounding_box()
    project.stop(2)
    expect(page.locator("#dispatch-2 .pill")).to_have_text("complete: done")
    expect(page.locator(".box.complete .name")).to_have_text(["count", "more", "complete"])
    assert (log.bounding_box(), log.evaluate("log => log.scrollTop")) == (place, -500)


def test_it_says_when_the_server_is_gone_and_catches_up_when_it_is_back(project, page):
    site = serve(project)
    page.goto(site.url())
    project.start(task="First")
    expect(page.locator(".task a")).to_have_text(["First"])
    site.process.terminate()
    finish(site.process)
    expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
    project.start(task="Second")
    serve(project, site.port)
    expect(page.locator(".task a")).to_have_text(["First", "Second"])
    expect(page.locator("#gone")).to_be_hidden()


def test_it_fits_a_phone_in_light_and_dark_and_no_labels_collide(project, page):
    project.ok("start", "long" * 100, "--map", "feature")
    project.stop(project.steps()[0]["dispatch_id"], "error", "wide" * 100)
    site, backgrounds = serve(project), set()
    page.set_viewport_size({"width": 360, "height": 700})
    for scheme, path in (("light", "/"), ("dark", "/implementations/1")):
        page.emulate_media(color_scheme=scheme)
        page.goto(site.url(path))
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    labels = [each.bounding_box() for each in page.locator(".map text").all()]
    assert len(labels) > 30
    for a, b in combinations(labels, 2):
        assert any(
            a[at] + a[size] <= b[at] + 1 or b[at] + b[size] <= a[at] + 1
            for at, size in (("x", "width"), ("y", "height"))
        )
