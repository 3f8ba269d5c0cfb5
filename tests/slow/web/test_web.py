"""web: the real server, asked over HTTP and shown in a real browser."""

import json
import re
import signal
import socket
from itertools import combinations, pairwise

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, serve
from tests.support.postgres import PASSWORD
from tests.support.project import Project, finish

COUNTING = "nodes: {count: {run: seq 100000, edges: {pass: more}}, more: {edges: {done: complete}}}"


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


@pytest.mark.parametrize("flags", [(), ("--steer",)])
def test_nothing_is_read_without_the_secret(project, flags):
    project.begin()
    site = serve(project, 0, *flags)
    assert "Add CSV export" in site.get().text
    of_a_task = (f"/implementations/1{each}" for each in ("", "/log", "/change", "/diff/a/0"))
    for path in ("/", "/alive", "/nowhere", "/static/nothing.js", *of_a_task):
        for secret in (None, "", site.secret[:-1]):
            refusal = site.get(path, **{"X-Os-Sdlc-Secret": secret})
            assert refusal.status == 403
            assert not re.search("CSV|shop", refusal.text)


def test_a_browser_reads_once_it_has_opened_the_printed_address(project, page):
    project.stop(project.begin(), content="A line.\n" * 50)
    site = serve(project)
    page.goto(site.url())
    expect(page.locator("h1")).to_have_text("This page is private")
    site.open(page)
    expect(page.locator(".task a")).to_have_text(["Add CSV export"])
    site._replace(secret="an-old-one").open(page, "/?all")
    expect(page.locator(".task a")).to_have_text(["Add CSV export"])
    page.goto(site.url("/implementations/1#map"))
    expect(page.locator("#map")).to_be_in_viewport()
    assert page.evaluate("[scrollY > 0, document.compatMode]") == [True, "CSS1Compat"]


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


def test_handoffs_are_bounded_and_late_ones_are_shown(project):
    project.run("gate", "--dispatch", project.begin(COUNTING))
    project.expire(2)
    project.stop(2, content="First try.")
    project.stop(2, content="Too slow. " * 100_000)
    text = serve(project).get("/implementations/1").text
    assert (text.count("Late handoff (done)"), "First try." in text) == (2, True)
    assert "os-sdlc handoff 2 --late" in text
    assert len(text) < 100_000


def test_another_machines_log_path_is_not_read_here(project):
    project.ok("subagent-start", project.begin())
    project.sql("UPDATE dispatches SET log_path = :path", path=str(project.write("log", "Mine.\n")))
    site = serve(project)
    assert "Mine." in site.get("/implementations/1/log").text
    project.sql("UPDATE implementations SET machine = 'far'")
    assert "Mine." not in site.get("/implementations/1/log").text


def test_the_board_puts_what_needs_you_first_and_leads_to_the_path_taken(project, page):
    project.stop(project.begin(task="Done already"))
    project.begin(task="Under way")
    project.stop(
        project.stop(project.begin(task="Stuck"), "again")["next"][0]["dispatch_id"], "error"
    )
    serve(project).open(page)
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
        site.open(page, path)
        expect(page.locator("main")).to_contain_text(f"{MARKUP}␛[31m")
        assert page.locator("main img").count() == 0
    assert page.locator("#handoff-1 pre").text_content() == f"</pre>{MARKUP}\ufffd"
    assert page.locator(".box title").first.text_content().startswith(MARKUP)
    complaints = [each for each in complaints if "403" not in each]  # before the secret is sent
    assert [url for url in urls if not url.startswith(site.url())] == complaints == []


def test_a_log_only_grows_and_the_readers_place_selection_and_focus_stay(project, page):
    script = "seq 20000; until test -e go; do sleep 0.05; done; seq 20001 40000"
    id = project.begin(COUNTING.replace("seq 100000", script))
    project.spawn("gate", "--dispatch", id)
    serve(project).open(page, "/implementations/1")
    log = page.locator("#log")
    expect(log).to_contain_text("19999 20000")
    log.evaluate("""log => {
        log.focus();
        log.scrollTop = 500;
        const text = log.querySelector(".output-entry").firstChild;
        getSelection().setBaseAndExtent(text, 0, text, 5);
    }""")
    look = "log => [log.scrollTop, `${getSelection()}`, document.activeElement === log]"
    project.write("go", "")
    expect(log).to_contain_text("39999 40000")
    expect(page.locator("#dispatch-1 .pill")).to_have_text("complete: pass")
    assert log.evaluate(look) == [500, "1\n2\n3", True]
    assert log.inner_text().count("\n20000\n") == 1


def test_a_server_that_is_suspended_or_replaced_shows_within_seconds(project, page, tmp_path):
    site = serve(project)
    site.open(page)
    expect(page.locator("#live")).to_be_visible()
    site.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#gone")).to_be_visible(timeout=20_000)  # sooner than a page gives up
    site.process.kill()
    finish(site.process)
    other = Project(tmp_path / "depot")
    serve(other, site.port).open(page.context.new_page())
    expect(page.locator(".project")).to_have_text("depot")
    other.close()


def test_what_needs_a_person_never_ages_out_and_is_grouped(project, page):
    one_step = "nodes: {work: {edges: {done: complete}}}"
    project.stop(project.begin(one_step, task="Broken"), "error")
    project.stop(project.begin(one_step, "--worktree", task="Unlanded"))
    project.ok(
        "start", "--backlog", project.write("../b.json", json.dumps(list(map(str, range(50)))))
    )
    for id in range(3, 53):
        project.ok("cancel", id)
    serve(project).open(page)
    expect(page.locator("#failed .task a")).to_have_text(["Broken"])
    expect(page.locator("#ready-to-land .task a")).to_have_text(["Unlanded"])
    assert "ready" not in page.locator("#done").inner_text()
    page.get_by_role("link", name="1 failed").click()
    assert page.url.endswith("#failed")
    assert "Failed (1)\n   1  Broken" in project.run("status").out
    project.ok("cancel", 1), project.ok("release", 2)
    assert len(project.rows()) == 50
    assert project.history()["implementation_state"] == "failed"


def test_search_and_filters(project, page):
    project.start(task="Add CSV export"), project.ok("cancel", project.start(task="Drop CSV"))
    project.start(task="Other")
    serve(project).open(page)
    page.get_by_role("searchbox").fill("csv")
    page.keyboard.press("Enter")
    expect(page.locator(".task a")).to_have_text(["Add CSV export", "Drop CSV"])
    page.get_by_label("State").select_option("cancelled")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".task a")).to_have_text(["Drop CSV"])


def test_a_question_is_whole_and_last_words_are_called_so(project):
    question = "Which? " * 200 + "\n\n- this\n- or that"
    nodes = {"work": {"edges": {"done": "complete", "error": "ask"}}}
    nodes["ask"] = {"ask": question, "edges": {"this": "complete"}}
    project.start(json.dumps({"nodes": nodes}))
    project.run("run", "--agent-command", "echo I did half; exit 3")
    site = serve(project)
    assert question in site.get().text
    text = site.get("/implementations/1").text
    assert (question in text, "Last words" in text, "Late handoff" in text) == (True, True, False)


def test_thirty_long_names_can_be_read_at_320_pixels(project, page):
    names = [f"migrate-the-orders-table-and-its-indexes-part-{number}" for number in range(30)]
    edges = pairwise([*names, "complete"])
    nodes = {name: {"edges": {"done": then, "start-over": names[0]}} for name, then in edges}
    project.begin(json.dumps({"nodes": nodes}))
    page.set_viewport_size({"width": 320, "height": 700})
    serve(project).open(page, "/implementations/1")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    shown = [
        "".join(box.locator(".name").all_text_contents()) for box in page.locator(".box").all()
    ]
    assert shown[:30] == names
    assert page.locator(".edge text").first.bounding_box()["height"] >= 11
    assert page.locator("#timeline").bounding_box()["y"] < page.locator("#map").bounding_box()["y"]


def test_it_says_when_the_server_is_gone_and_catches_up_when_it_is_back(project, page):
    site = serve(project)
    site.open(page)
    project.start(task="First")
    expect(page.locator(".task a")).to_have_text(["First"])
    site.process.terminate()
    finish(site.process)
    expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
    project.start(task="Second")
    again = serve(project, site.port)
    expect(page.get_by_role("alert")).to_contain_text("Open the new address")
    again.open(page.context.new_page())
    expect(page.locator(".task a")).to_have_text(["First", "Second"])
    expect(page.locator("#gone")).to_be_hidden()


def test_it_fits_a_phone_in_light_and_dark_and_no_labels_collide(project, page):
    project.ok("start", "long" * 100, "--map", "feature")
    project.stop(project.steps()[0]["dispatch_id"], "error", "wide" * 100)
    site, backgrounds = serve(project), set()
    page.set_viewport_size({"width": 360, "height": 700})
    for scheme, path in (("light", "/"), ("dark", "/implementations/1")):
        page.emulate_media(color_scheme=scheme)
        site.open(page, path)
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
