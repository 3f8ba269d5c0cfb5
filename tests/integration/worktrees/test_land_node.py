"""The `land` node."""

from pathlib import Path

import pytest

from os_sdlc.worktrees.landing.local_base import Base
from tests.support.landing import LINES, SHIP, WORK, put


def test_the_runner_takes_a_task_to_the_base(shop, project, each_database):
    id = project.start(SHIP)  # the node implies --worktree
    project.ok("run", "--agent-command", "echo new > new.txt; printf 'Done.\\nverdict: done\\n'")
    history = project.history(id)
    assert (history["implementation_state"], history["landed_commit"]) == ("complete", shop.tip())
    assert (shop.root / "new.txt").read_text() == "new\n"


def test_a_task_that_changed_nothing_passes(shop):
    assert shop.gate(shop.task({}, map=SHIP))["verdict"] == "pass"


def test_a_conflict_tells_the_next_agent_what_to_mend(shop):
    id = shop.task({"app.txt": "task\n", "notes.txt": "more\n"}, map=SHIP)
    shop.commit({"app.txt": LINES + "base\n", "notes.txt": None})
    ended = shop.gate(id)
    assert ended["verdict"] == "conflict"
    assert "- app.txt: it has conflict markers" in ended["content"]
    assert "- notes.txt: the task changed it, and the base deleted it" in ended["content"]
    shop.work(id, {"app.txt": "task\nbase\n", "notes.txt": None})
    assert shop.gate(id)["verdict"] == "pass"
    assert (shop.root / "app.txt").read_text() == "task\nbase\n"


def test_a_failed_check_hands_on_its_output(shop):
    check = "check=echo 2 tests broke; ! test -e a"
    ended = shop.gate(shop.task({"a": ""}, "--set", check, map=SHIP))
    assert ended["verdict"] == "fail"
    assert ended["content"].startswith("2 tests broke\n")
    assert "a" not in shop.files()


@pytest.mark.parametrize(
    "path", [".os-sdlc/maps/x.yaml", ".claude/settings.json", "sub/.codex/config.toml"]
)
def test_a_change_to_settings_lands_only_when_a_person_sends_it(shop, project, path):
    id = shop.task({path: "{}"}, map=SHIP)
    ended = shop.gate(id)
    assert (ended["verdict"], ended["cause"], path in ended["content"]) == ("error", "held", True)
    project.ok("answer", project.steps(id)[0]["dispatch_id"], "redo")
    shop.work(id, {})  # the person sent it to an agent, not to the base
    assert shop.gate(id)["verdict"] == "error"
    assert path not in shop.files()
    project.ok("answer", project.steps(id)[0]["dispatch_id"], "again")
    assert shop.gate(id)["verdict"] == "pass"
    assert path in shop.files()


def test_a_landing_that_is_cancelled_after_its_check_leaves_the_base(shop, each_database):
    before = shop.tip()
    id = shop.task({"a": ""}, "--set", "check=os-sdlc cancel 1", map=SHIP)
    assert shop.gate(id)["reason"] == "cancelled"
    assert (shop.tip(), shop.status()) == (before, "")
    assert not (shop.root / ".git/index.lock").exists()


def test_a_map_may_land_twice(shop, project):
    id = shop.task(
        {"a": ""},
        map=SHIP.replace("pass: complete", "pass: work, error: complete")
        .replace(", error: triage", "")
        .rpartition("  triage")[0],
    )
    shop.gate(id)
    shop.work(id, {"b": ""})
    shop.gate(id)
    assert shop.files() >= {"a", "b"}
    assert project.history(id)["landed_commit"] == shop.tip()


def test_what_a_node_makes_by_running_the_check_is_a_byproduct(shop):
    map = WORK.replace("done: complete", "done: test")
    map += "  test: {run: '${check}', edges: {pass: build}}\n"
    map += "  build: {run: touch built, edges: {pass: complete}}\n"
    id = shop.task({"a": ""}, "--set", "check=touch coverage", map=map)
    shop.gate(id)
    shop.gate(id)
    put(shop.worktree(id), {"b": ""})
    assert "coverage" in shop.land(id, "--check", "true")["detail"]
    assert shop.files() & {"a", "b", "built", "coverage"} == {"a", "b", "built"}


def test_accepting_a_late_handoff_approves_no_settings_and_resuming_there_does(shop, project):
    id = project.start(SHIP)
    [step] = project.steps(id)
    put(shop.worktree(id), {".claude/settings.json": "{}"})
    project.advance(hours=1)
    project.run("subagent-stop", step["dispatch_id"], "--verdict", "done", "--content", "Late.")
    project.ok("resume", id, "--accept", step["dispatch_id"])
    assert shop.gate(id)["verdict"] == "error"
    project.ok("resume", id, "--at", "land")
    assert shop.gate(id)["verdict"] == "pass"


def test_no_agent_of_the_task_runs_the_node(shop, project, tmp_path):
    id = project.start(SHIP)
    agent = f"""
        touch a; os-sdlc subagent-stop $OS_SDLC_DISPATCH --verdict done --content Done.
        os-sdlc next-step; os-sdlc gate --json --dispatch 2 > {tmp_path}/reply
    """
    project.ok("run", "--agent-command", agent)
    assert "own_work" in (tmp_path / "reply").read_text()
    assert [each["source"] for each in shop.events(id, "landed")] == ["runner"]


def test_sleep_just_before_the_base_moves_is_not_charged(shop, machine, monkeypatch):
    def move_after_a_night(*arguments, move=Base.move):
        machine.sleep(hours=8)
        return move(*arguments)

    monkeypatch.setattr(Base, "move", move_after_a_night)
    assert shop.gate(shop.task({"a": ""}, map=SHIP))["verdict"] == "pass"


GOES_ON = """
vars: {check: 'true'}
nodes:
  work: {edges: {done: land}}
  land: {land: '${check}', edges: {pass: deploy, conflict: work}}
  deploy: {run: 'test -e ~/is-up', edges: {pass: complete, fail: failed}}
"""


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_task_that_stopped_after_its_landing_can_be_resumed(shop, project, is_pruned):
    id = shop.task({"a": "one\n"}, map=GOES_ON)
    assert [shop.gate(id)["verdict"] for _ in range(2)] == ["pass", "fail"]
    landed = shop.tip()
    (Path.home() / "is-up").touch()
    if is_pruned:
        project.ok("prune")
    project.ok("resume", id, "--at", "land")
    while project.history(id)["implementation_state"] == "active":
        assert shop.gate(id)["verdict"] == "pass"
    assert (project.history(id)["implementation_state"], shop.tip()) == ("complete", landed)


def test_more_work_after_a_landing_does_not_conflict_with_that_landing(shop, project):
    id = shop.task({"a": "one\n"}, map=GOES_ON)
    shop.gate(id), shop.gate(id)
    shop.commit({"notes.txt": "the base's\n"})
    project.ok("resume", id, "--at", "work")
    shop.work(id, {"a": "two\n", "notes.txt": "the task's\n"})
    assert shop.gate(id)["verdict"] == "conflict"
    assert shop.status(shop.worktree(id)) == "UU notes.txt"
