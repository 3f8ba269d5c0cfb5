"""`report`: what it covers, and how it keeps other people's text harmless."""

import re

import pytest
from markdown_it import MarkdownIt

from os_sdlc.client import Client
from os_sdlc.views import board as board_view
from os_sdlc.views import report as report_view
from tests.support.commands import commands_in
from tests.support.concerns import CI
from tests.support.landing import SHIP, WORK

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
HOSTILE = [
    "@team fixes #12 GH-3 a/b#4 <img src=x> [a](https://example.com) www.example.com :x: $a$ *b*",
    "`@team` `` #12 ``` | a | b |",
    "```\n# @team\n</details>\n- [ ] #12\u2028@team\x1b[2J\\",
]


def ids(project, *flags):
    report = project.ok("report", *flags)
    names = ("needs_you", "landed", "failed", "active", "finished")
    return {
        name: [row["implementation_id"] for row in report[name]] for name in names if report[name]
    }


def test_with_no_ledger_it_is_empty_and_a_bad_flag_is_refused(project):
    assert (ids(project), "Nothing has been started" in project.run("report").out) == ({}, True)
    assert [project.run("report", flag, "x").status for flag in ("--since", "--format")] == [2, 2]
    assert not (project.root / ".os-sdlc").exists()


def test_what_waits_for_a_person_outlasts_the_period(shop, project, each_database):
    shop.land(shop.task({"a": "a\n"}))
    shop.task({"b": "b\n"})
    project.stop(project.begin(ONE_STEP), "error")
    project.ok("cancel", project.start())
    project.start()
    project.sql("UPDATE dispatches SET cost_usd = 0.5")
    lasting = {"needs_you": [2], "failed": [3], "active": [5]}
    assert ids(project) == {**lasting, "landed": [1], "finished": [4]}
    project.advance(hours=25)
    assert (ids(project), project.ok("report")["cost_usd"]) == (lasting, None)
    assert project.ok("report", "--since", "2d")["cost_usd"] == 1.5
    shop.land(2)
    assert ids(project)["landed"] == [2]
    shop.git("revert", "--no-edit", "HEAD")
    assert ids(project)["finished"] == [2]


def test_beside_a_board_it_is_the_same_and_reads_no_row_at_work_again(project, monkeypatch):
    ended, at_work = project.begin(ONE_STEP), project.start(ONE_STEP)
    client, read = Client(), []
    board = client.status()["implementations"]
    project.stop(ended, "error")

    def rows_of(tx, tasks, now):
        read.extend(each.id for each in tasks)
        return board_view.rows_of(tx, tasks, now)

    monkeypatch.setattr(report_view, "rows_of", rows_of)
    report = client.report_beside(board)
    listed = [[row["implementation_id"] for row in report[name]] for name in ("failed", "active")]
    assert (listed, read) == ([[1], [at_work]], [1])


def test_the_command_that_reverts_names_the_later_work_and_the_check(shop, project):
    literal = SHIP.replace("vars: {check:", "vars: {test:").replace("${check}", "${test}")
    shop.gate(shop.task({"a": "a\n"}, map=literal))
    shop.land(shop.task({"b": "b\n"}, "--after", 1, map=WORK))
    first, second = re.findall("undo: (.*)", project.run("report").out)
    assert (first.startswith("os-sdlc revert 1 2 --check "), second) == (True, "os-sdlc revert 2")
    assert (project.paste(first).status, shop.files() & {"a", "b"}) == (0, set())


@pytest.mark.parametrize("map", [WORK, SHIP.replace(", error: triage}", ", error: failed}")])
def test_a_held_task_needs_you_wherever_it_was_stopped(shop, project, map):
    shop.task(CI, map=map.replace("conflict: work", "conflict: triage"))
    project.run("land", 1) if map == WORK else shop.gate(1)
    text = project.run("report").out
    assert (ids(project), " held" in text) == ({"needs_you": [1]}, True)
    assert [project.paste(each).status for each in commands_in(text)] == [0, 0]
    project.run("run", "--agent-command", "false")
    assert ids(project) == {"landed": [1]}


def test_a_failure_offers_its_step_again_and_its_late_handoff(project):
    project.ok("subagent-stop", project.begin())
    project.stop(1, content="Late, but whole.")
    offered = ["os-sdlc answer 2 redo", "os-sdlc resume 1 --accept 1"]
    assert commands_in(project.run("report").out) == offered


def test_many_complete_tasks_in_one_checkout_take_few_lines(project):
    for _ in range(13):
        project.stop(project.begin(ONE_STEP))
    text = project.run("report").out
    assert (text.count("The work is in"), text.count("Add CSV export")) == (1, 10)
    assert "And earlier: tasks 1, 2 and 3." in text


def test_older_follow_ups_are_counted_with_a_command_that_lists_them(project):
    project.stop(project.begin(), content="\n".join(["~~~follow-ups", *"abcdefghijkl", "~~~"]))
    assert len(commands_in(project.run("report").out)) == 12
    project.advance(days=3)
    text = project.run("report").out
    [command] = re.findall("For 2 older ones: os-sdlc (.*)", text)
    assert (len(commands_in(text)), len(commands_in(project.run(*command.split()).out))) == (10, 12)


@pytest.mark.parametrize("text", HOSTILE)
def test_in_markdown_other_peoples_text_is_only_ever_code(shop, project, text):
    check = f"true # @team ```\ntrue '{HOSTILE[1]}'"
    literal = SHIP.replace("vars: {check:", "vars: {test:").replace("${check}", "${test}")
    shop.gate(shop.task({"a": "a\n"}, "--set", f"test={check}", map=literal, task=text))
    for verdict in ("question", "error"):
        handoff = f"{text.replace('```', '``')}\n~~~follow-ups\n{text.splitlines()[0]} @team\n~~~"
        project.stop(project.begin(ONE_STEP, task=text), verdict, handoff)
    markdown = project.run("report", "--format", "markdown").out
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [each for block in blocks for each in block.children or ()]
    allowed = ("paragraph", "heading", "bullet_list", "list_item", "inline", "fence")
    assert [each.type for each in blocks if not each.type.startswith(allowed)] == []
    assert {each.type for each in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    prose = " ".join(each.content for each in inline if each.type == "text")
    assert (re.findall(r"[@#<|`\\]|team|example", prose), "\x1b" in markdown) == ([], False)
    assert len([each for each in inline if "@team" in each.content]) >= 2
    assert re.findall(r"(?m)^#.*", markdown)[:3] == [
        f"### {each} (1)" for each in ("Needs you", "Failed", "Landed")
    ]
    [revert] = [each.content for each in blocks if each.type == "fence"]
    assert project.paste(revert).status == 0
