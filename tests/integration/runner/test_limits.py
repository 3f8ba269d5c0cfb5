"""Runs that meet usage limits, failing hosts and budgets, and runs that watch."""

import signal
from pathlib import Path

import pytest

from os_sdlc import Client
from os_sdlc.runner import loop
from os_sdlc.runner.budget import Budget
from tests.support.commands import DONE, held
from tests.support.maps import SIMPLE
from tests.support.nights import Night
from tests.support.programs import eventually
from tests.support.project import finish

ONE = "nodes: {work: {deadline_minutes: 30, edges: {done: complete}}}"
ON_BETA = "nodes: {other: {host: beta, edges: {done: complete}}}"
CHECK = "nodes: {check: {run: 'true', edges: {pass: complete}}}"
LIMIT = "echo 'resets_at: 4102444800' >&2; exit 75"


def states(summary):
    return [row["implementation_state"] for row in summary["implementations"]]


def limited_once(night, hours=5):
    return f'[ "$SESSION" ] || [ -e reset ] || limit {night.in_hours(hours)}; finish'


def reset(project, **time):
    project.write("reset", "")
    project.advance(**time)


def test_a_dispatch_waits_holding_no_job_and_goes_first_in_its_session(
    project, each_database, night
):
    for map in (ONE, ONE, ON_BETA, CHECK):
        project.start(map)
    script = f"""
        [ $OS_SDLC_NODE = other ] && finish
        [ "$SESSION" ] && echo 'cost: 3' && finish
        [ -e reset ] && finish
        echo 'cost: 1'; echo 'Half way.'; limit {night.in_hours(5)}
    """

    def meanwhile():
        night.waits()
        night.ends(3)
        project.ok("tell", 1, "Mind the commas.")
        project.ok("extend", 1, 10)
        waiting = project.dispatch(1)
        assert (waiting["state"], waiting["activity"]) == ("running", "queued")
        assert night.minutes_between(1, "resumes_at", "deadline_at") == 40
        reset(project, hours=9)

    summary = night.run(script, wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), summary["stopped"]) == (["complete"] * 4, None)
    assert night.launches() == ["1 work", "3 other", "1 work resumed", "2 work"]
    [dispatch] = project.history()["dispatches"]
    assert [dispatch[each] for each in ("host", "session_id", "cost_usd")] == ["alpha", "s1", 3]
    assert night.minutes_between(1, "settled_at", "deadline_at") == 40
    assert dispatch["late_content"] is None
    prompt = (project.root / "prompt.1").read_text()
    assert ("Mind the commas." in prompt, "Add CSV export" in prompt) == (True, False)
    log = Path(dispatch["log"]).read_text()
    assert log.index("Half way.") < log.index("verdict: done")
    kinds = [event["kind"] for event in project.history()["events"]]
    assert kinds.index("queued") < kinds.index("working") < kinds.index("settled")
    assert any("(dispatch 1) waits for a usage limit, until" in note for note in night.notes)


def test_at_the_reset_a_task_on_another_host_gives_up_the_job_between_steps(project, night):
    project.start(ONE)
    project.start(
        "defaults: {host: beta, deadline_minutes: 999}\n"
        "nodes: {a: {edges: {done: b}}, b: {edges: {done: complete}}}"
    )
    script = f"""
        [ $OS_SDLC_NODE = a ] && {{ {held("a")}; finish; }}
        {limited_once(night)}
    """

    def meanwhile():
        eventually(lambda: "2 a" in night.launches())
        looks = []
        night.tick = lambda: looks.append(1)
        reset(project, hours=5, minutes=1)
        eventually(lambda: len(looks) > 1)
        project.write("a.go", "")

    night.run(script, wait_for_limit=True, meanwhile=meanwhile)
    assert night.launches()[:3] == ["1 work", "2 a", "1 work resumed"]


def test_with_no_known_reset_one_session_is_tried_every_quarter_of_an_hour(project, night):
    for _ in range(3):
        project.start(ONE)
    script = """
        until [ $(wc -l < launches) -ge 3 ]; do sleep 0.02; done
        [ -e reset ] || limit 1; finish
    """

    def meanwhile():
        first = night.waits(3)
        project.advance(minutes=16)
        night.waits(3, unlike=first.values())
        assert len(night.launches()) == 4
        assert {night.minutes_between(id, "resumes_at", "deadline_at") for id in first} == {30}
        reset(project, minutes=16)

    summary = night.run(script, jobs=3, wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), len(night.launches())) == (["complete"] * 3, 7)


def test_many_branches_wait_in_one_job(project, night):
    branches = ", ".join(f"b{number}: {{}}" for number in range(12))
    project.start(f"nodes: {{all: {{parallel: {{{branches}}}, edges: {{pass: complete}}}}}}")
    project.start(CHECK)
    script = f'[ "$SESSION" ] || limit {night.in_hours(1)}; echo "verdict: pass"'

    def meanwhile():
        night.waits(12)
        night.ends(13)
        project.advance(hours=2)

    assert states(night.run(script, wait_for_limit=True, meanwhile=meanwhile)) == ["complete"] * 2


def test_after_the_longest_wait_it_fails_and_keeps_its_last_words(project, night):
    project.start(ONE)
    project.start(ONE)

    def meanwhile():
        night.waits()
        project.advance(hours=2, minutes=1)

    script = f"echo 'Half way.'; limit {night.in_hours(50)}"
    summary = night.run(script, wait_for_limit=True, max_wait="2h", meanwhile=meanwhile)
    assert (states(summary), summary["resume"]) == (["failed", "active"], "os-sdlc resume 1")
    assert summary["stopped"].startswith("a usage limit")
    assert project.dispatch(1)["cause"] == "usage_limit"
    assert "Half way." in project.dispatch(1)["late_content"]


def test_a_paused_wait_outlasts_the_reset_and_a_cancelled_one_ends(project, night):
    project.start(ONE)
    project.start(ONE)
    script = f"until [ $(wc -l < launches) -ge 2 ]; do sleep 0.02; done; {limited_once(night)}"

    def meanwhile():
        night.waits(2)
        project.ok("pause", 1)
        project.ok("cancel", 2)
        reset(project, hours=6)
        eventually(lambda: "waits to be unpaused" in night.notes)
        assert len(night.launches()) == 2
        project.ok("unpause")

    summary = night.run(script, jobs=2, wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), night.launches()[2:]) == (
        ["complete", "cancelled"],
        ["1 work resumed"],
    )


def test_a_limit_that_comes_after_the_verdict_holds_the_next_task_until_the_reset(project, night):
    project.start(ONE)
    project.start(ONE)
    settle = "os-sdlc subagent-stop $OS_SDLC_DISPATCH --verdict done --content Did"

    def meanwhile():
        eventually(lambda: any("no more agents start on alpha until" in n for n in night.notes))
        assert night.launches() == ["1 work"]
        project.advance(hours=2)

    script = f"{settle}; limit {night.in_hours(1)}"
    assert states(night.run(script, wait_for_limit=True, meanwhile=meanwhile)) == ["complete"] * 2


def test_one_dispatch_alone_waits_and_a_command_gets_its_brief_again(project, night):
    def meanwhile():
        night.waits()
        reset(project, minutes=16)

    agent = f"cat > brief; [ -e reset ] || exit 75; {DONE}"
    options = {"dispatch": project.begin(), "agent_command": agent, "wait_for_limit": True}
    assert night.run("", meanwhile=meanwhile, **options)["verdict"] == "done"
    assert "Add CSV export" in (project.root / "brief").read_text()
    assert project.dispatch(1)["host"] == "command"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_runner_that_ends_in_the_wait_fails_the_dispatch_with_its_cause(project, how):
    project.start()
    runner = project.spawn("run", "--wait-for-limit", "--agent-command", LIMIT)
    Night(project).waits()
    assert "usage limit" in project.run("status").out
    runner.send_signal(how)
    finish(runner)
    assert eventually(lambda: project.dispatch(1)["cause"]) == "usage_limit"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_agent_whose_runner_ends_has_the_cause_interrupted(project, how):
    project.start()
    runner = project.spawn("run", "--agent-command", held("agent"))
    eventually((project.root / "agent.pid").exists)
    runner.send_signal(how)
    finish(runner)
    eventually(lambda: project.sql("SELECT cause FROM dispatches WHERE id = 1") != [(None,)])
    assert project.dispatch(1)["cause"] == "interrupted"


def test_the_session_is_known_while_the_agent_runs_and_it_is_told_its_effort(project, night):
    project.start("nodes: {work: {effort: high, edges: {done: complete}}}")

    def meanwhile():
        assert eventually(lambda: project.dispatch(1)["session_id"]) == "s1"
        project.write("high.go", "")

    assert states(night.run(f"{held('$OS_SDLC_EFFORT')}; finish", meanwhile=meanwhile)) == [
        "complete"
    ]


@pytest.mark.parametrize(
    ("failure", "launched", "why"),
    [
        ("limit 1", 1, "a usage limit"),
        ("echo 'OAuth token has expired.' >&2; exit 1", 1, "the login was lost"),
        ("echo 'Segmentation fault' >&2; exit 1", 3, "3 agents in a row"),
        ('echo "No luck with $OS_SDLC_DISPATCH" >&2; exit 1', 5, None),
        ("echo 'I expected 429 there.'", 5, None),
    ],
)
def test_a_failing_host_is_held_and_the_others_go_on(project, night, failure, launched, why):
    for map in (*[ONE] * 5, ON_BETA, CHECK):
        project.start(map)
    summary = night.run(f"[ $OS_SDLC_NODE = other ] && finish; {failure}")
    assert states(summary) == [
        *["failed"] * launched,
        *["active"] * (5 - launched),
        *["complete"] * 2,
    ]
    assert summary["stopped"].startswith(why) if why else summary["stopped"] is None


def test_a_command_that_keeps_failing_is_not_held_and_spent_credits_are_not_waited_for(project):
    for _ in range(6):
        project.start(ONE)
    assert project.run("run", 1, 2, 3, 4, "--agent-command", "exit 1").status == 1
    result = project.run("run", "--wait-for-limit", "--agent-command", "echo quota >&2; exit 1")
    assert (result.status, project.sql("SELECT count(*) FROM dispatches")) == (1, [(5,)])
    assert "os-sdlc resume 5 && os-sdlc run" in result.out


def test_agents_share_the_budget_and_none_starts_once_it_is_spent(project, night):
    for map in (*[ONE] * 8, CHECK):
        project.start(map)
    script = """
        echo $BUDGET >> shares
        until [ $(wc -l < shares) -ge 2 ]; do sleep 0.02; done
        echo 'cost: 1'; finish
    """
    summary = night.run(script, jobs=2, max_cost=3.5)
    # In whatever order they end, nobody starts on what is left beside another's share.
    shares = sorted((project.root / "shares").read_text().split())
    # The third gets all that is left if the second ends just after the runner has counted them.
    assert shares in (["0.5", third, "1.75", "1.75"] for third in ("1.0", "1.5"))
    *agents, check = states(summary)
    assert (sorted(agents), check) == ([*["active"] * 4, *["complete"] * 4], "complete")
    assert summary["stopped"] == "the budget of $3.50 was reached: $4.00 is spent"


def test_the_next_agent_waits_for_a_share_that_is_worth_having():
    budget = Budget(3.5)
    budget.steps_at_once = 2
    with budget.share(1) as slow:
        with budget.share(1):
            budget.charge(2, 1)
        assert (slow, budget.has_a_share_left, budget.is_spent) == (1.75, False, False)
        budget.charge(1, 1)
    with budget.share(1) as third:
        assert (third, budget.has_a_share_left) == (1, False)
        budget.charge(3, 1)
    assert budget.has_a_share_left
    with budget.share(2) as each_branch:
        assert each_branch == 0.25


def test_a_wait_is_not_charged_twice_and_a_lone_task_has_the_whole_budget(project, night):
    project.start("nodes: {a: {edges: {done: b}}, b: {edges: {done: complete}}}")
    script = f"""
        echo $BUDGET >> shares
        [ "$SESSION" ] && echo 'cost: 3' && finish
        [ -e reset ] && finish
        echo 'cost: 2'; limit {night.in_hours(1)}
    """

    def meanwhile():
        night.waits()
        reset(project, hours=2)

    night.run(script, jobs=4, max_cost=10, wait_for_limit=True, meanwhile=meanwhile)
    assert (project.root / "shares").read_text().split() == ["10.0", "8.0", "7.0"]


def test_an_agent_that_is_killed_before_it_reports_counts_as_its_share(project, night):
    project.start(ONE)
    project.start(ONE)
    summary = night.run("kill -9 $$", max_cost=5)
    assert states(summary) == ["failed", "active"]
    assert "counting $5.00" in summary["stopped"]


@pytest.mark.parametrize("flags", [("--fallback", "codex"), ("--host", "codex"), ()])
def test_a_budget_is_refused_for_a_host_that_reports_no_cost(project, flags):
    project.start("nodes: {a: {host: codex, edges: {done: complete}}}")
    assert project.error("run", "--max-cost", 5, *flags)["code"] == "host_reports_no_cost"
    assert project.history()["dispatches"] == []


@pytest.mark.parametrize(
    "flags",
    [
        ("--max-cost", 0),
        ("--max-cost", "nan"),
        ("--max-wait", "2h"),
        ("--watch", "--max-wait", "soon"),
        ("--watch", "--max-wait", "0m"),
        ("--watch", "--dispatch", 1),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(project, flags):
    assert project.run("run", *flags).status == 2


def test_with_only_paused_work_left_it_exits_3(project):
    project.start()
    project.start()
    project.ok("pause", 2)
    result = project.run("run", "--agent-command", DONE)
    assert (result.status, project.history(2)["dispatches"]) == (3, [])
    assert "os-sdlc unpause" in result.out


def test_watching_takes_new_tasks_answers_and_unpauses(project, each_database, night, monkeypatch):
    monkeypatch.setattr(loop, "_LOOK_ANYWAY_SECONDS", 999)
    project.start(SIMPLE)

    def meanwhile():
        night.ends(1)
        project.write("mended", "")
        project.ok("answer", 2, "redo")
        night.ends(3)
        project.ok("pause")
        project.start(ONE)
        project.ok("unpause")
        night.ends(4)
        night.interrupt()

    summary = night.run("[ -e mended ] && finish", watch=True, meanwhile=meanwhile)
    assert states(summary) == ["complete"] * 2


def test_watching_tries_a_held_host_again_with_one_agent(project, night):
    for _ in range(4):
        project.start(ONE)

    def meanwhile():
        night.ends(1)
        project.advance(minutes=16)
        night.ends(2)
        assert len(night.launches()) == 2
        reset(project, minutes=16)
        night.ends(4)
        night.interrupt()

    script = "[ -e reset ] && finish; echo 'Not logged in' >&2; exit 1"
    summary = night.run(script, watch=True, meanwhile=meanwhile)
    assert states(summary) == ["failed", "failed", "complete", "complete"]


def test_watching_with_spent_credits_tries_one_dispatch_again_and_fails_none(project, night):
    for _ in range(3):
        project.start(ONE)

    def meanwhile():
        waits = night.waits()
        for _ in range(2):
            project.advance(minutes=16)
            waits = night.waits(unlike=waits.values())
        reset(project, minutes=16)
        night.ends(3)
        night.interrupt()

    script = "[ -e reset ] && finish; echo 'out of credits' >&2; exit 1"
    assert states(night.run(script, watch=True, meanwhile=meanwhile)) == ["complete"] * 3
    assert night.launches() == ["1 work", *["1 work resumed"] * 3, "2 work", "3 work"]


def test_watching_looks_again_at_a_task_that_was_set_aside_once_it_changes(project, night):
    project.start(ONE)
    project.sql("INSERT INTO maps VALUES ('damaged', '[')")
    [(digest,)] = project.sql("SELECT map_digest FROM implementations")
    project.sql("UPDATE implementations SET map_digest = 'damaged'")

    def meanwhile():
        eventually(lambda: any("set aside" in note for note in night.notes))
        project.sql("UPDATE implementations SET map_digest = :digest", digest=digest)
        Client().tell(1, "It is mended.")
        night.ends(1)
        night.interrupt()

    assert states(night.run("finish", watch=True, meanwhile=meanwhile)) == ["complete"]


def test_watching_begins_with_no_ledger_and_ends_at_ctrl_c(project):
    runner = project.spawn("run", "--watch", "--agent-command", DONE)
    assert "no ledger yet" in runner.stdout.readline()
    project.start()
    Night(project).ends(1)
    runner.send_signal(signal.SIGINT)
    result = finish(runner)
    assert (result.status, result.err, project.ending(1)) == (130, "", "done")
