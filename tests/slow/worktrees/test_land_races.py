"""Landings that meet each other, commits made by hand, and deadlines."""

import subprocess
from contextlib import ExitStack

from os_sdlc.gates.slots import Ticket
from os_sdlc.worktrees.landing.local_base import Base
from tests.support.landing import SHIP, put, until
from tests.support.project import finish

AGENT = "touch task-$OS_SDLC_IMPLEMENTATION; printf 'Done.\\nverdict: done\\n'"


def test_two_runners_and_a_person_land_while_someone_commits(
    shop, project, tmp_path, each_database
):
    check = ("--set", f"check=git rev-parse HEAD^{{tree}} >> {tmp_path}/passed")
    persons = [shop.task({f"task-{id}": ""}, *check) for id in (1, 2, 3)]
    ids = persons + [project.start(SHIP, *check) for _ in range(4)]
    start = shop.tip()
    landers = [project.spawn("run", "--jobs", 2, "--agent-command", AGENT) for _ in range(2)]
    landers += [project.spawn("land", *persons), project.spawn("land", "--all")]
    by_hand = [f"hand-{number}" for number in range(4)]
    for name in by_hand:
        seen = shop.tip()  # each comes just after a landing, while the next is under way
        until(
            lambda seen=seen: shop.tip() != seen or all(each.poll() is not None for each in landers)
        )
        put(shop.root, {name: ""})
        # As with any other git, theirs is refused while the index is locked.
        commit = f"git add {name} && git commit -qm {name}"
        until(
            lambda line=commit: not subprocess.run(line, shell=True, capture_output=True).returncode
        )
    assert [(done.status, done.out) for done in map(finish, landers) if done.status] == []

    assert shop.files() >= {*by_hand, *(f"task-{id}" for id in ids)}
    assert shop.status() == ""
    commits = shop.git("log", "--grep=^Task: ", "--format=%H", f"{start}..main").split()
    assert sorted(commits) == sorted(project.history(id)["landed_commit"] for id in ids)
    stood_at = set(shop.git("log", "--walk-reflogs", "--format=%H", "main").split())
    trees = {shop.tip(f"{each}^{{tree}}") for each in stood_at.intersection(commits)}
    assert trees and trees <= set((tmp_path / "passed").read_text().split())
    assert [len(shop.events(id, "landed")) for id in ids] == [1] * len(ids)
    verdicts = {each["verdict"] for id in ids for each in project.history(id)["dispatches"]}
    assert verdicts == {"done", "pass"}


def test_waiting_for_the_turn_or_a_slot_is_not_charged(shop, project):
    [step] = project.steps(id := shop.task({"a": ""}, map=SHIP))
    dispatch = step["dispatch_id"]

    def waits(times):
        until(lambda: len(shop.events(id, "queued")) == times)
        project.advance(hours=1)
        assert project.dispatch(dispatch)["activity"] == "queued"
        project.advance(hours=-1)

    def deadline():
        return project.sql("SELECT deadline_at FROM dispatches WHERE id = :id", id=dispatch)

    with ExitStack() as held:
        held.callback((slot := Ticket("busy")).release)
        slot.try_for_slot()
        with Base(str(shop.root / ".git"), "main").journal.held(lambda _, take: until(take)):
            gate = project.spawn("gate", "--dispatch", dispatch, env={"OS_SDLC_GATE_SLOTS": "1"})
            waits(1)
            first = deadline()
        waits(2)
        second = deadline()
    assert finish(gate).status == 0
    assert first < second < deadline()


def test_a_hook_that_hangs_ends_at_the_deadline(shop, project, tmp_path):
    [step] = project.steps(id := shop.task({"a": ""}, map=SHIP))
    hook = shop.hook("pre-commit", f"echo $$ > {tmp_path}/hook; exec sleep 100")
    gate = project.spawn("gate", "--dispatch", step["dispatch_id"])
    until((tmp_path / "hook").exists)
    project.expire(step["dispatch_id"])
    assert finish(gate).status == 1
    assert project.ending(step["dispatch_id"]) == "deadline_exceeded"
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", (tmp_path / "hook").read_text().strip()],
        capture_output=True,
        text=True,
    )
    assert state.stdout.strip()[:1] in ("", "Z")
    hook.unlink()
    project.ok("answer", project.steps(id)[0]["dispatch_id"], "again")
    assert shop.gate(id)["verdict"] == "pass"


def test_an_interrupt_stops_this_landing_and_the_rest(shop, project, tmp_path):
    ids, before = [shop.task({name: ""}) for name in "ab"], shop.tip()
    lander = project.spawn("land", "--json", *ids, "--check", f"touch {tmp_path}/began; sleep 100")
    until((tmp_path / "began").exists)
    lander.terminate()
    assert [each["result"] for each in finish(lander).json["implementations"]] == ["blocked"] * 2
    assert shop.tip() == before
    assert [each["result"] for each in shop.land_all("--all")] == ["landed"] * 2


def test_inside_a_gate_it_does_not_wait_for_a_landing_that_may_need_that_slot(shop, project):
    id = shop.task({"a": ""})
    journal = Base(str(shop.root / ".git"), "main").journal
    with journal.held(lambda _, take: until(take)), journal.needing_a_slot():
        assert "another landing" in project.call("gate", "--", "os-sdlc", "land", id).out
    assert project.call("gate", "--", "os-sdlc", "land", id).status == 0


def test_nor_does_a_runner_inside_a_gate(shop, project):
    outside, inside = shop.task({"a": ""}), shop.task({"b": ""}, map=SHIP)
    journal, one_slot = Base(str(shop.root / ".git"), "main").journal, {"OS_SDLC_GATE_SLOTS": "1"}
    began, go = project.root.parent / "began", project.root.parent / "go"
    run = f"os-sdlc run {inside} --agent-command true"
    script = f"touch {began}; until test -e {go}; do sleep 0.05; done; exec {run}"
    gate = project.spawn("gate", "--", "sh", "-c", script, env=one_slot)
    until(began.exists)
    lander = project.spawn("land", outside, env=one_slot)
    until(journal.holder_needs_a_slot)
    go.touch()
    assert "another landing" in finish(gate, timeout=30).out
    assert finish(lander).status == 0
    assert shop.files() & {"a", "b"} == {"a"}


def test_two_landings_inside_one_gate_take_turns(shop, project):
    ids = [shop.task({name: ""}, "--set", "check=sleep 0.3", map=SHIP) for name in "ab"]
    run = ("os-sdlc", "run", "--jobs", 2, "--agent-command", "true")
    assert project.call("gate", "--", *run).status == 0
    assert all(project.history(id)["landed_commit"] for id in ids)


def test_a_task_is_prepared_while_its_predecessor_lands(shop, project, tmp_path):
    first = shop.task({"a": ""})
    second = project.start(SHIP, "--after", first)
    shop.commit({"by-hand": ""})
    check = f"touch junk {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.05; done"
    lander = project.spawn("land", first, "--check", check)
    until((tmp_path / "began").exists)
    assert shop.gate(second)["verdict"] == "pass"
    (tmp_path / "go").touch()
    assert finish(lander).status == 0
    assert shop.files(project.history(second)["branch"]) == shop.files()
    assert shop.files() & {"a", "by-hand", "junk"} == {"a", "by-hand"}
    shop.work(second, {"a": "edited"})
    assert (shop.gate(second)["verdict"], shop.git("show", "main:a")) == ("pass", "edited")
