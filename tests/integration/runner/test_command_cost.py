"""The cost that an --agent-command reports on stderr."""

import signal

import pytest

from os_sdlc.hosts.command import CommandSession
from tests.support.commands import DONE, held
from tests.support.programs import eventually
from tests.support.project import finish

ONE = "nodes: {work: {edges: {done: complete}}}"


@pytest.mark.parametrize("piece", [1, 7, 65_536])
@pytest.mark.parametrize(
    ("printed", "cost", "complains"),
    [
        (b"cost_usd: 0.12", 0.12, False),
        (b"Hello\r\ncost_usd: 0.12\r\nBye\r\n", 0.12, False),
        (b"50%\r  COST_USD:$.5 \n", 0.5, False),
        (b"\x1b[2mcost_usd: 1.2e-05\x1b[0m\n", 0.000012, False),
        (b"cost_usd: 1\ncost_usd: 3\n", 3, False),
        (b"cost_usd: 0\n", 0, False),
        (b"\xff" * 5000 + b"\ncost_usd: 2\n" + b"x" * 5000, 2, False),
        (b"x" * 5000 + b"cost_usd: 2\nmy cost_usd: 3\n", None, False),
        (b"cost_usd: 1\ncost_usd: null\n", 1, True),
        *(
            (b"cost_usd: " + value, None, True)
            for value in (b"-1", b"nan", b"inf", b"1e999", b"0,12", b"", b"1_0", b"0" * 500 + b"1")
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_last_line_that_can_be_read_is_the_cost(printed, cost, complains, piece):
    session, printed = CommandSession(""), printed + b"\n"
    for at in range(0, len(printed), piece):
        session.feed_stderr(printed[at : at + piece])
    assert (session.report().usage.cost_usd, bool(session.complaint)) == (cost, complains)


def run(project, command, *flags, tasks=1):
    for _ in range(tasks):
        project.start(ONE)
    return project.run("run", "--agent-command", command, *flags)


def costs(project):
    return [cost for (cost,) in project.sql("SELECT cost_usd FROM dispatches ORDER BY id")]


def test_it_is_found_in_the_middle_of_more_than_a_log_holds_and_never_on_stdout(project):
    flood = "head -c 8000000 /dev/zero >&2; echo >&2"
    run(project, f"{flood}; echo 'cost_usd: 0.12' >&2; {flood}; echo 'cost_usd: 9'; {DONE}")
    assert costs(project) == [0.12]


def test_the_summary_adds_a_tasks_costs_up_as_its_history_does(project):
    project.start("nodes: {a: {edges: {done: b}}, b: {edges: {done: complete}}}")
    cost = "[ $OS_SDLC_DISPATCH = 1 ] && c=0.1 || c=0.2"
    command = f'{cost}; echo "cost_usd: $c" >&2; {DONE}'
    [row] = project.run("run", "--agent-command", command, "--json").json["implementations"]
    assert (costs(project), row["cost_usd"]) == ([0.1, 0.2], 0.3)


def test_a_run_ends_with_its_own_cost_and_not_that_of_earlier_runs(project):
    project.start("nodes: {a: {edges: {done: b}}, b: {edges: {done: complete}}}")
    run(project, f"echo 'cost_usd: 5' >&2; {DONE}", "--max-cost", 1, tasks=0)
    result = run(project, f"echo 'cost_usd: 0.25' >&2; {DONE}", tasks=0)
    assert costs(project) == [5, 0.25]
    assert "This run: 1 complete. It cost $0.25." in result.out


def test_the_budget_counts_failed_steps_too_and_their_error_stays_in_sight(project):
    command = "echo 'No luck' >&2; printf 'cost_usd: 429' >&2; exit 1"
    result = run(project, command, "--max-cost", 500, tasks=3)
    assert (costs(project), "$858.00 is spent" in result.out) == ([429, 429], True)
    assert (project.dispatch(1)["cause"], project.dispatch(1)["detail"][-7:]) == (None, "No luck")


def test_under_the_flag_an_agent_that_reports_nothing_counts_as_its_share(project):
    result = run(project, f"echo 'cost_usd: nan' >&2; {DONE}", "--max-cost", 5, tasks=2)
    assert (result.status, costs(project)) == (1, [None])
    assert "`cost_usd: nan` was not counted" in result.out
    assert "counting $5.00 for agents that reported no cost" in result.out


@pytest.mark.parametrize(
    ("command", "started"), [(f"echo 'cost_usd: 3' >&2; {DONE}", 2), (DONE, 3), ("kill -9 $$", 3)]
)
def test_the_setting_counts_only_for_a_command_that_reports(project, command, started):
    project.configure("max_cost: 5")
    run(project, command, tasks=3)
    assert len(costs(project)) == started


@pytest.mark.parametrize(("before", "after", "total"), [(1, 2, 3), (None, 2, 2), (1, None, 1)])
def test_the_costs_before_and_after_a_limit_are_added(project, night, before, after, total):
    first, second = (f"echo 'cost_usd: {each}' >&2" if each else ":" for each in (before, after))
    limit = f"echo 'resets_at: {night.in_hours(5)}' >&2; {first}; exit 75"

    def meanwhile():
        night.waits()
        assert night.minutes_between(1, "started_at", "resumes_at") == 300
        project.write("reset", "")
        project.advance(hours=6)

    project.start(ONE)
    command = f"[ -e reset ] || {{ {limit}; }}; {second}; {DONE}"
    night.run("", agent_command=command, wait_for_limit=True, meanwhile=meanwhile)
    assert costs(project) == [total]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_it_is_kept_when_the_runner_ends(project, how):
    project.start(ONE)
    runner = project.spawn("run", "--agent-command", f"echo 'cost_usd: 2' >&2; {held('agent')}")
    eventually((project.root / "agent.pid").exists)
    runner.send_signal(how)
    finish(runner)
    eventually(lambda: costs(project) == [2])
    assert project.dispatch(1)["cause"] == "interrupted"
