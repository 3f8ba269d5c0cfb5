"""What people see of the landing queue, a red base, concerns and reverts."""

import shlex
from html import unescape

import pytest

from os_sdlc.ledger import concerns
from tests.support import site
from tests.support.landing import CHECK, SHIP, Shop, until
from tests.support.project import finish

VERIFY = """
nodes:
  work: {edges: {done: check}}
  check:
    verify: |
      if test -e broken; then echo 'FAILED: <b>it is broken</b>'; seq 30; exit 1; fi
    edges: {pass: complete, fail: work, error: triage}
  triage: {ask: 'What now?', edges: {redo: work}}
"""


@pytest.fixture
def shop(project):
    return Shop(project)


def said(project, *arguments):
    return " ".join(project.run(*arguments).out.split())


def page(path="/"):
    response = site.get(path)
    assert response.status_code == 200
    return response.text


def test_the_queue_is_shown_in_order_with_what_is_being_checked(project, shop, tmp_path):
    for name in "abc":
        shop.task({name: name}, task=f"Add [bold]{name}")
    project.configure("landing: {batch: 2}")
    go = tmp_path / "go"
    check = f"until test -e {shlex.quote(str(go))}; do sleep 0.05; done"
    landing = project.spawn("land", "--all", "--check", check)

    def stages():
        return [
            (each["implementation_id"], each["stage"]) for each in project.ok("status")["queue"]
        ]

    until(lambda: stages() == [(1, "checking"), (2, "checking"), (3, "waiting")])
    lines = "1 Add [bold]a being checked 2 Add [bold]b being checked 3 Add [bold]c waiting"
    assert f"Landing queue of main (3) {lines}" in said(project, "status")
    assert page().count("being checked") == 2
    assert len(project.ok("status", "--grep", "]c")["queue"]) == 1
    go.touch()
    assert finish(landing).status == 0
    assert stages() == []


def test_a_task_that_waits_for_anothers_conflict_says_so(project, shop):
    for text in ("one\n", "two\n"):
        shop.task({"notes.txt": text}, map=SHIP)
    shop.commit({"notes.txt": "mine\n"})
    assert shop.gate(1)["verdict"] == "conflict"
    [resolving] = project.steps(1)
    project.ok("subagent-start", resolving["dispatch_id"])
    [step] = project.steps(2)
    project.spawn("gate", "--dispatch", step["dispatch_id"])
    until(lambda: [each["held_back_by"] for each in project.ok("status")["queue"]] == [None, 1])
    text = said(project, "status")
    assert "resolving notes.txt" in text
    assert "waits for the conflict of 1" in text
    project.ok("cancel", 1)
    assert 1 not in [each["implementation_id"] for each in project.ok("status")["queue"]]


def test_a_red_base_is_said_once_with_one_command_for_all(project, shop, each_database):
    shop.task({"a": "a"})
    for name in "bc":
        shop.task({name: name}, map=SHIP)
    red_commit = shop.commit({"broken": ""})
    shop.blocked(1)
    assert [shop.gate(id)["cause"] for id in (2, 3)] == ["base_red"] * 2
    [red] = project.ok("status")["red_bases"]
    assert (red["is_red"], red["commit"], red["stopped"]) == (True, red_commit, [1, 2, 3])
    assert red["command"] == "os-sdlc resume 2 3 && os-sdlc land 1"
    for text in (said(project, "status"), unescape(page())):
        assert [text.count(each) for each in ("is red", red["log"], red["command"])] == [1, 1, 1]
        assert "`prepare`" in text

    shop.commit({"broken": None})
    text = said(project, "status")
    assert ("is red" in text, "has moved since" in text) == (False, True)
    assert project.paste(red["command"]).status == 0
    assert project.ok("status")["red_bases"] == []
    assert [shop.gate(id)["verdict"] for id in (2, 3)] == ["pass"] * 2


def test_those_still_stopped_keep_their_command_when_another_is_resumed(project, shop):
    for name in "ab":
        shop.task({name: name}, map=VERIFY)
    shop.commit({"broken": ""})
    assert [shop.gate(id)["cause"] for id in (1, 2)] == ["base_red"] * 2
    summary = project.call("run", "--agent-command", "true").out
    assert (summary.count("is red"), "os-sdlc resume 1 2" in summary) == (1, True)
    project.ok("resume", 1)
    [red] = project.ok("status")["red_bases"]
    assert (red["is_red"], red["command"]) == (False, "os-sdlc resume 2")
    assert "may have been mended" in said(project, "status")
    assert project.ok("status", "--state", "failed")["red_bases"] == []


def test_concerns_are_in_every_view_and_come_first(project, shop, tmp_path):
    shop.task({"a": "a\n"})
    log = tmp_path / "run.log"
    detail = "it <b>smells\n--- FAIL: <i>Total\x1b[2J"
    concern = {
        "kind": "odd",
        "paths": ["x\ny"],
        "detail": detail,
        "log": str(log),
        "held": False,
    }
    with project.ledger() as ledger, ledger.transaction() as tx:
        concerns.add(tx, 1, [concerns.Found("odd", ["x\ny"], detail, str(log), "")])
    assert project.rows()[0]["concerns"] == project.history()["concerns"] == [concern]
    assert "odd: it <b>smells (x y)" in said(project, "status")
    assert "FAIL: <i>Total" in said(project, "implementation-status", 1)
    for flags in (["--stat"], []):
        text = project.run("diff", 1, *flags).out
        assert text.startswith("Concern, odd: it <b>smells")
        assert ("FAIL: <i>Total" in text, str(log) in text, "\x1b" in text) == (True, True, False)
    assert project.paste("os-sdlc diff 1 | git apply --check").status == 0
    html = page("/implementations/1")
    assert html.index("FAIL: &lt;i&gt;Total") < html.index('id="outcome"')
    assert "it &lt;b&gt;smells" in page()


def test_a_reverted_task_is_not_called_landed(project, shop):
    shop.task({"a": "a"})
    shop.land(1)
    project.ok("revert", 1, "--check", CHECK)
    assert "map, reverted" in said(project, "status")
    assert "reverted: it is undone on main" in said(project, "implementation-status", 1)
    assert "Reverted: it is undone on main" in said(project, "logs", 1)
    assert "It landed, and was reverted" in page("/implementations/1")
    assert ", and was reverted." in page("/?state=reverted")


def test_a_failed_clean_check_is_shown_by_the_lines_that_name_the_failure(project, shop):
    shop.task({"broken": ""}, map=VERIFY)
    assert shop.gate(1)["verdict"] == "fail"
    for command in ("implementation-status", "logs"):
        assert "FAILED: <b>it is broken</b>" in said(project, command, 1)
    checks = page("/implementations/1").partition('id="rounds"')[2].partition("</section>")[0]
    assert '<pre><mark class="failure">FAILED: &lt;b&gt;it is broken' in checks
