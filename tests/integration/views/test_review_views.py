"""Diffstats, the offer to land, and where work landed, in each view."""

import pytest
from rich.cells import cell_len

from os_sdlc import Client
from os_sdlc.api import inspect
from os_sdlc.api.completion import choices
from os_sdlc.model.replies import NextSteps
from os_sdlc.model.rows import Board, History, RunSummary
from os_sdlc.workflow.steps import work_summary
from tests.integration.test_reply_types import mismatches
from tests.integration.views.test_waiting_views import every_view
from tests.support.commands import DONE

CHECKED = """
vars: {check: "true"}
nodes: {work: {prompt: "Run ${check}", edges: {done: complete}}}
"""
ASKING = """
nodes:
  work: {edges: {done: approve}}
  approve: {ask: Good, edges: {merge: complete}}
"""
LANDING = """
vars: {check: "true"}
nodes:
  work: {edges: {done: land}}
  land: {land: "${check}", edges: {pass: complete, conflict: work, fail: work, error: triage}}
  triage: {ask: What now, edges: {again: land}}
"""
WRITE = "seq 3 > $OS_SDLC_IMPLEMENTATION.txt"


def run(project, script=WRITE):
    return project.run("run", "--json", "--agent-command", f"{script}; {DONE}").json


def test_a_question_shows_the_change_in_every_view(project):
    project.start(ASKING, "--worktree")
    long = "a-long-name-" * 9
    run(project, f"seq 9 > {long}; seq 7 > '[b]<i>'; printf '\\0' > bin; touch x1 x2 x3 x4")
    diffstat = project.steps(1)[0]["diffstat"]
    assert (diffstat["files_changed"], diffstat["added"], diffstat["removed"]) == (7, 16, 0)
    assert [each["path"] for each in diffstat["files"]] == [long, "[b]<i>", "bin", "x1", "x2"]
    assert project.rows()[0]["diffstat"] == project.history()["diffstat"] == diffstat
    assert "7 files (+16 -0)" in project.run("report").out
    for words in every_view(project, 1, short_ones=False):
        assert "It changes 7 files (+16 -0)" in words or "Change 7 files +16 -0" in words
        assert "[b]<i>" in words or "[b]&lt;i&gt;" in words
    assert max(map(cell_len, project.run("status").out.splitlines())) <= 80


def test_what_is_ready_to_land_is_told_from_what_has_landed(project, each_database):
    project.start(CHECKED, "--worktree")
    [row], commands = run(project)["implementations"], ["os-sdlc diff 1", "os-sdlc land 1"]
    [step] = project.steps(1)
    assert row["commands"] == step["commands"] == project.rows()[0]["commands"] == commands
    assert (row["landing"], row["diffstat"]["added"], step["diffstat"]["added"]) == ("ready", 3, 3)
    assert "Ready to land (1)" in project.run("status").out
    assert all(command in words for words in every_view(project, 1) for command in commands)
    assert project.ok("status", "--state", "unlanded")["implementations"]
    assert choices(Client().context, "ready to land", 0) == [(1, "Add CSV export")]

    assert project.paste(commands[1]).status == 0
    commit = project.git("rev-parse", "main")
    for reply in (
        project.steps(1)[0],
        *project.ok("status", "--state", "landed")["implementations"],
    ):
        assert (reply["landed_commit"], reply["commands"]) == (commit, [])
    for words in every_view(project, 1, short_ones=False):
        assert f"It landed on main as {commit[:12]}." in words
        assert ("os-sdlc land" in words, "Ready to land" in words) == (False, False)
    assert project.history()["diffstat"]["added"] == 3


def test_the_offer_names_the_predecessors_that_must_land_first(project):
    project.start(CHECKED, "--worktree")
    for predecessor in (1, 2):
        project.start(CHECKED, "--worktree", "--after", predecessor)
    last = run(project)["implementations"][-1]
    assert [each["path"] for each in last["diffstat"]["files"]] == ["3.txt"]
    assert last["commands"][1] == "os-sdlc land 1 2 3"
    assert project.paste(last["commands"][1]).status == 0
    assert project.git("ls-files").split() == ["1.txt", "2.txt", "3.txt"]


def test_a_task_with_no_base_is_offered_the_persons_branch(project):
    project.git("switch", "-q", "--detach")
    project.start(CHECKED, "--worktree")
    project.git("switch", "-q", "main")
    [row] = run(project)["implementations"]
    assert row["commands"][1] == "os-sdlc land 1 --base main"
    assert "`land` needs --base" in project.run("status").out
    assert (project.paste(row["commands"][1]).status, project.git("ls-files")) == (0, "1.txt")


def test_with_no_check_nothing_is_offered_that_would_be_refused(project):
    project.start("nodes: {work: {edges: {done: complete}}}", "--worktree")
    run(project)
    assert not any("os-sdlc land" in words for words in every_view(project, 1))
    assert "once `land` is given a --check" in project.run("status").out


def test_the_lists_of_finished_tasks_ask_git_for_no_diffstat(project, monkeypatch):
    project.start(CHECKED, "--worktree")
    run(project)
    for module in (work_summary, inspect):
        monkeypatch.setattr(module, "diffstat_of", lambda *_: pytest.fail("it asked git"))
    assert project.ok("next-step")["finished"][0]["diffstat"] is None
    assert project.rows()[0]["diffstat"] is None


def test_a_failed_preparation_says_why_in_every_view(project):
    project.start(CHECKED, "--worktree", "--prepare", "echo no such' 'package; exit 3")
    run(project)
    for words in every_view(project, 1):
        assert "no such package" in words, words


def test_a_blocked_landing_says_why_in_every_view(project):
    project.start(LANDING)
    project.write("1.txt", "mine")
    run(project)
    [why] = project.history()["why"]
    assert "1.txt" in why["summary"]
    for words in every_view(project, 1):
        # A long path is broken across lines.
        assert "".join(why["summary"].split()) in words.replace(" ", ""), words


def test_a_landing_that_a_person_tried_says_why_until_it_lands(project, each_database):
    project.start(CHECKED, "--worktree")
    run(project)
    mine = project.write("1.txt", "mine")
    assert project.run("land", 1).status == 1
    assert "1.txt" in project.rows()[0]["not_landed"]
    assert "Needs you (1)" in project.run("status").out
    for words in every_view(project, 1):
        assert "It did not land (blocked): " in words, words
    mine.unlink()
    project.ok("land", 1)
    assert project.rows()[0]["not_landed"] is None


def test_a_conflict_is_named_until_it_is_mended_and_only_the_next_agent_hears_of_it(
    shop, project, each_database
):
    id = shop.task({"notes.txt": "mine\n"})
    shop.commit({"notes.txt": "theirs\n"})
    assert "mend notes.txt in" in shop.land(id, gives="conflict")["remedy"]
    assert project.rows()[0]["not_landed"].endswith("the files: notes.txt")
    project.write(shop.worktree(id) / "notes.txt", "both\n")
    assert project.rows()[0]["not_landed"] is None

    briefs = []
    for _ in range(2):
        project.ok("resume", id, "--at", "work")
        briefs.append(project.run("brief", project.steps(id)[0]["dispatch_id"]).out)
        shop.work(id, {})
    assert ["- notes.txt: it has conflict markers" in each for each in briefs] == [True, False]


def test_the_report_and_the_page_send_work_back_to_where_its_map_does(shop, project):
    map = """
        nodes:
          work: {edges: {done: polish}}
          polish: {edges: {done: complete, fail: work, conflict: resolve}}
          resolve: {edges: {done: complete}}
    """
    for files in ({"notes.txt": "mine\n"}, {"broken": ""}):
        shop.work(shop.task(files, map=map), {})
    shop.commit({"notes.txt": "theirs\n"})
    shop.land_all(1, 2, "--check", "test ! -e broken")
    offered = {
        each["next_commands"][0].split(" --note")[0] for each in Client().report()["needs_you"]
    }
    assert offered == {"os-sdlc resume 1 --at resolve", "os-sdlc resume 2 --at work"}
    assert {id: ways.mender for id, ways in Client().ways([1, 2]).items()} == {
        1: "resolve",
        2: "work",
    }


def test_a_failed_landing_is_quoted_to_the_person_and_to_the_next_agent(shop, project):
    shop.land(
        shop.task({"broken": ""}),
        *("--check", "test ! -e broken || { echo FAILED the totals; exit 1; }"),
        gives="check_failed",
    )
    [row] = Client().report()["needs_you"]
    assert row["not_landed"].endswith('it said "FAILED the totals"')
    project.paste(row["next_commands"][0])
    assert "FAILED the totals" in project.run("brief", project.steps(1)[0]["dispatch_id"]).out


def test_the_replies_have_the_types_that_they_declare(project):
    project.start(CHECKED, "--worktree")
    project.start(ASKING, "--worktree")
    project.start(CHECKED, "--worktree", "--after", 2)
    client = Client()
    assert mismatches(client.run(agent_command=f"{WRITE}; {DONE}"), RunSummary) == []
    assert mismatches(client.next_step(1, 2, 3), NextSteps) == []
    assert mismatches(client.status(), Board) == []
    assert [mismatches(client.implementation_status(id), History) for id in (1, 2, 3)] == [[]] * 3


def test_the_shell_completes_keys_and_branches(project):
    project.start(CHECKED, "--key", "csv")
    project.git("branch", "next/one")
    context = Client().context
    assert [name for name, _ in choices(context, "predecessors", 0)] == [1, "csv"]
    assert [name for name, _ in choices(context, "branches", 0)] == ["main", "next/one"]
