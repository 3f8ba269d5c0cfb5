"""Tasks at `land` nodes, each with a process of its own, share one queue."""

from pathlib import Path

import pytest

from tests.support.landing import CHECK, SHIP, put
from tests.support.programs import eventually
from tests.support.project import finish
from tests.support.queue import HeldQueue, landed_tasks, runs

# After a conflict, it takes up the work again only when a person says so.
ASKS = SHIP.replace("conflict: work", "conflict: triage")


def behind_a_held_run(shop, *changes):
    """The first task's check is running, and the others have joined the queue in their order."""
    queue = HeldQueue(shop)
    ids = [queue.task(files) for files in changes]
    queue.hold_the_next_run()
    queue.join(ids[0])
    queue.wait_for_the_run()
    queue.join(*ids[1:])
    return queue


def test_those_that_came_during_a_check_share_the_next(shop, each_database):
    queue = behind_a_held_run(shop, {"a": ""}, {"b": ""}, {"broken": ""}, {"d": ""})
    shop.project.ok("cancel", 3)
    queue.let_go()
    assert [queue.ending(id) for id in (1, 2, 3, 4)] == ["pass", "pass", "cancelled", "pass"]
    assert (landed_tasks(shop), len(runs())) == ([1, 2, 4], 2)


def in_a_held_batch(shop):
    """Task 1 has landed, and the check is running on tasks 2 and 3."""
    queue = behind_a_held_run(shop, {"a": ""}, {"b": ""}, {"c": ""})
    queue.hold_the_next_run()
    queue.let_go()
    queue.wait_for_the_run()
    assert {"b", "c"} <= shop.files(runs()[-1])
    return queue


@pytest.mark.parametrize("how", ["holder cancelled", "waiter cancelled", "holder overdue"])
def test_a_task_that_ends_during_its_batchs_check_is_not_in_what_lands(shop, project, how):
    queue = in_a_held_batch(shop)
    # Either may have got the turn. The deadline of the one that waits is not running.
    query = "SELECT implementation_id FROM dispatches WHERE state = 'pending' AND activity = :it"
    [(waiter,)] = project.sql(query, it="queued")
    holder = 3 if waiter == 2 else 2
    ends, stays = (holder, waiter) if "holder" in how else (waiter, holder)
    if "cancelled" in how:
        project.ok("cancel", ends)
    else:
        project.expire(project.steps(ends)[0]["dispatch_id"])
        project.ok("status")
    queue.let_go()
    assert (queue.ending(stays), queue.ending(ends) == "pass") == ("pass", False)
    assert (landed_tasks(shop), runs()[-1]) == ([1, stays], shop.tip())
    assert len(shop.files() & {"b", "c"}) == 1


def test_the_rest_of_the_queue_lands_when_its_first_process_is_killed_in_the_check(
    shop, each_database
):
    put(shop.root, {"notes.txt": "the user's\n"})
    queue = behind_a_held_run(shop, {"a": ""}, {"b": ""}, {"c": ""})
    queue.process(1).kill()
    assert [queue.ending(id) for id in (2, 3, 1)] == ["pass", "pass", "command_error"]
    assert (landed_tasks(shop), shop.status()) == ([2, 3], "M notes.txt")


def test_a_task_waits_while_another_resolves_a_path_that_it_changes(shop, project):
    queue = HeldQueue(shop)
    resolver = queue.task({"notes.txt": "one\n"})
    shop.commit({"notes.txt": "the base's\n"})
    waiter, bystander = queue.task({"notes.txt": "two\n"}), queue.task({"c": ""})
    assert shop.gate(resolver)["verdict"] == "conflict"
    project.ok("subagent-start", step := project.steps(resolver)[0]["dispatch_id"])
    queue.join(waiter)
    assert shop.gate(bystander)["verdict"] == "pass"
    put(shop.worktree(resolver), {"notes.txt": "one, and the base's\n"})
    project.stop(step)
    assert shop.gate(resolver)["verdict"] == "pass"
    assert (queue.ending(waiter), landed_tasks(shop)) == ("conflict", [bystander, resolver])


@pytest.mark.parametrize("stops", ["asks", "cancel"])
def test_it_does_not_wait_for_one_that_has_stopped_moving(shop, project, stops):
    queue = HeldQueue(shop)
    resolver = queue.task({"notes.txt": "one\n"}, map=ASKS if stops == "asks" else SHIP)
    shop.commit({"notes.txt": "the base's\n"})
    waiter = queue.task({"notes.txt": "two\n"})
    assert shop.gate(resolver)["verdict"] == "conflict"
    if stops == "cancel":
        project.ok("subagent-start", project.steps(resolver)[0]["dispatch_id"])
        queue.join(waiter)
        project.ok("cancel", resolver)
        assert queue.ending(waiter) == "pass"
    else:
        assert shop.gate(waiter)["verdict"] == "pass"


def test_a_task_that_two_people_land_at_once_lands_once(shop, project):
    queue = behind_a_held_run(shop, {"a": ""})
    id = shop.task({"b": ""}, "--set", f"check={queue.check}")
    people = [project.spawn("land", id) for _ in range(2)]
    eventually(lambda: len(project.sql("SELECT id FROM landing_queue")) == 3)
    queue.let_go()
    assert [finish(each).status for each in people] == [0, 0]
    assert (landed_tasks(shop), len(shop.events(id, "landed"))) == ([1, 2], 1)


@pytest.mark.parametrize("starter", ["check", "post-commit"])
def test_a_daemon_that_a_landing_started_does_not_keep_the_turn(shop, project, starter):
    waits = "until [ -e ~/end ]; do sleep 0.2; done"
    daemon = f"setsid sh -c '{waits}' < /dev/null > /dev/null 2>&1 &"
    shop.task({"a": ""})
    shop.task({"b": ""})
    hook = shop.hook("post-commit", daemon if starter == "post-commit" else "true")
    try:
        shop.land(1, "--check", f"{daemon}\ntrue" if starter == "check" else "true")
        hook.unlink()
        assert finish(project.spawn("land", 2), timeout=40).status == 0
    finally:
        (Path.home() / "end").touch()


def test_a_batch_that_runs_out_of_time_fails_only_the_slow_task(shop, project):
    queue = HeldQueue(shop)
    queue.check = queue.check.replace(CHECK, "while [ -e slow ]; do sleep 0.05; done")
    first, slow, innocent = (queue.task({name: ""}) for name in ("a", "slow", "b"))
    queue.hold_the_next_run()
    queue.join(first)
    queue.wait_for_the_run()
    queue.join(slow, innocent)
    dispatch = project.history(slow)["dispatches"][-1]["dispatch_id"]
    project.sql("UPDATE dispatches SET allowed_seconds = 0.2 WHERE id = :id", id=dispatch)
    queue.let_go()
    alone = "SELECT id FROM landing_queue WHERE goes_alone AND implementation_id = :id"
    eventually(lambda: project.sql(alone, id=innocent) or "b" in shop.files())

    def has_run_out_of_time():
        project.expire(dispatch)
        return project.ending(dispatch) == "deadline_exceeded"

    eventually(has_run_out_of_time)
    assert [queue.ending(each) for each in (first, innocent)] == ["pass", "pass"]
    assert shop.files() & {"a", "slow", "b"} == {"a", "b"}
