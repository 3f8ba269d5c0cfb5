"""stats: how each node has fared."""

from datetime import datetime, timedelta, timezone

import pytest
from rich.cells import cell_len
from sqlalchemy import Engine, event

from os_sdlc.ledger import handoffs, stats
from tests.support.maps import SIMPLE

both = pytest.mark.usefixtures("each_database")


def work(project, minutes, verdict="done", map=SIMPLE):
    id = project.begin(map)
    project.ok("subagent-start", id)
    project.advance(minutes=minutes)
    project.stop(id, verdict)
    return id


def node(project, *flags, name="work"):
    [map] = project.ok("stats", *flags)["maps"]
    return next(each for each in map["nodes"] if each["node"] == name)


def minutes(node, field):
    return round(node[f"{field}_seconds"] / 60)


@both
def test_verdicts_and_failures_are_counted_by_reason_and_by_who_noticed(project):
    for verdict in ("done", "done", "error"):
        work(project, 1, verdict)
    work(project, 30)
    project.ok("cancel", project.steps(project.start())[0]["implementation_id"])
    project.begin()
    found = node(project)
    assert (found["visits"], found["failed"], found["verdicts"]) == (5, 3, {"done": 2})
    assert found["failures"] == {"agent_error": 1, "deadline_exceeded": 1, "cancelled": 1}
    assert found["noticed_by"] == {"agent": 1, "reaper": 1, "person": 1}


@both
def test_times_are_ranked_and_a_roomy_deadline_is_left_alone(project):
    for taken in (*[2] * 10, *[6] * 9, 19):
        work(project, taken)
    found = node(project)
    assert [minutes(found, each) for each in ("median", "p95", "deadline")] == [2, 6, 20]
    assert (found["deadline_too_tight"], found["suggested_deadline_minutes"]) == (False, None)


@both
def test_time_runs_from_the_claim_or_else_from_the_handing_out(project):
    claimed, unclaimed = project.begin(), project.begin()
    project.advance(minutes=10)
    project.ok("subagent-start", claimed)
    project.advance(minutes=3)
    project.stop(claimed)
    project.stop(unclaimed)
    assert [minutes(node(project), each) for each in ("median", "p95")] == [3, 13]


@both
def test_an_overrun_counts_as_its_deadline_however_late_it_was_noticed(project):
    work(project, 600)
    found = node(project)
    assert (found["p95_seconds"], found["overran"], found["deadline_too_tight"]) == (1200, 1, True)
    assert "too tight: 1 ran out of time. Try `deadline_minutes: 40`" in project.run("stats").out


def test_the_warning_comes_before_any_overrun_and_goes_once_the_map_is_mended(project):
    work(project, 17)
    assert "deadline too tight: p95 is 8" in project.run("stats").out
    work(project, 17, map="defaults: {deadline_minutes: 60}" + SIMPLE)
    assert (node(project)["deadline_seconds"], node(project)["deadline_too_tight"]) == (3600, False)


def test_extending_one_dispatch_doesnt_hide_the_maps_deadline(project):
    work(project, 1)
    id = project.begin()
    project.ok("extend", id, 60)
    project.advance(minutes=50)
    project.stop(id)
    assert (node(project)["deadline_seconds"], minutes(node(project), "p95")) == (1200, 50)


def test_stats_reaps_first_and_doesnt_blame_the_deadline_for_work_never_started(project):
    project.begin()
    project.advance(hours=1)
    found = node(project)
    assert (found["failures"], found["never_started"]) == ({"deadline_exceeded": 1}, 1)
    assert (found["p95_seconds"], found["deadline_too_tight"]) == (None, False)


@both
def test_an_accepted_late_handoff_is_no_second_visit(project):
    project.ok("resume", 1, "--accept", work(project, 30))
    found = node(project)
    assert (found["visits"], found["accepted_late"], minutes(found, "median")) == (1, 1, 20)


@both
def test_cost_is_summed_where_it_was_reported(project):
    ids = [work(project, 1) for _ in range(3)]
    assert node(project)["cost_usd"] is None
    with project.ledger() as ledger, ledger.transaction() as tx:
        handoffs.set_usage(tx, ids[0], handoffs.Usage(0.1, 3_000_000_000, 500))
        handoffs.set_usage(tx, ids[1], handoffs.Usage(0.2, 1000, None))
    found = node(project)
    assert [found[each] for each in handoffs.Usage._fields] == [0.3, 3_000_001_000, 500]
    assert "3 visits, 0 failed, $0.30, 3.0B tokens in, 500 out" in project.run("stats").out


@both
def test_the_period_is_30_days_unless_given(project):
    for days in (20, 15, 0):
        work(project, 1)
        project.advance(days=days)
    hour_ago = datetime.now(timezone(timedelta(hours=9))) + project.ahead - timedelta(hours=1)
    periods = [(), ("--all",), ("--since", "12h"), ("--since", "6w"), ("--since", "2001-01-01")]
    periods.append(("--since", hour_ago.isoformat()))
    assert [node(project, *flags)["visits"] for flags in periods] == [2, 3, 1, 3, 3, 1]


@pytest.mark.parametrize("flags", ["soon", "7", "-1d", "99999999999d", "2026-13-01", "7d --all"])
def test_a_bad_period_is_a_usage_error(project, flags):
    result = project.run("stats", "--since", *flags.split())
    assert result.status == 2
    assert "--since" in result.err


def test_map_picks_one_map_and_names_the_others_if_it_has_nothing(project):
    work(project, 1, map="name: one" + SIMPLE)
    work(project, 1, "error", map="name: two" + SIMPLE)
    assert node(project, "--map", "two")["failed"] == 1
    assert "These maps have some: one, two" in project.run("stats", "--map", "tow").out


def test_with_nothing_to_count_it_says_what_to_do(project):
    assert "os-sdlc start" in project.run("stats").out
    assert project.ok("stats")["maps"] == []
    assert not (project.root / ".os-sdlc").exists()
    project.ok("init")
    assert "os-sdlc start" in project.run("stats").out
    work(project, 1)
    project.advance(days=31)
    assert "work" in project.paste(project.run("stats").out.partition("See: ")[2]).out


def test_awkward_names_stay_text_within_80_columns(project):
    name = "[red]\\e[31m" + "審査" * 30
    work(project, 30, map=f'{{name: "{name}", nodes: {{"{name}": {{edges: {{done: complete}}}}}}}}')
    out = project.run("stats").out
    assert out.count("[red]␛[31m審査") == 2
    assert max(map(cell_len, out.splitlines())) == 80


@pytest.mark.parametrize("analysed", [False, True])
def test_a_recent_period_reads_only_its_part_of_the_history(project, analysed):
    for _ in range(30):
        work(project, 1)
    if analysed:
        project.sql("ANALYZE")

    statements = []

    def note(connection, cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        project.ok("stats", "--since", "10m")
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    queries = [each for each in statements if each[0].startswith("SELECT")]
    assert queries
    with project.ledger() as ledger, ledger.sqlalchemy() as connection:
        for query, parameters in queries:
            steps = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}", parameters)
            plan = "\n".join(step.detail for step in steps)
            assert "INDEX settled_dispatches (settled_at>?" in plan
            assert "SCAN" not in plan


@both
def test_batches_count_each_dispatch_once_even_if_several_settled_at_one_moment(
    project, monkeypatch
):
    for taken in (1, 2, 3):
        work(project, taken)
    for _ in range(3):
        project.begin()
    project.advance(hours=1)
    whole = node(project)
    monkeypatch.setattr(stats, "BATCH", 2)
    assert node(project) == whole
    assert whole["visits"] == 6


@both
def test_by_model_splits_each_node_and_a_late_handoff_stays_with_its_agent(project):
    def naming(model):
        return f"nodes: {{work: {{model: '{model}', edges: {{done: complete}}}}}}"

    for model in ("big", "[red]small", "big"):
        project.start(naming(model))
    project.ok("run", "--agent-command", "echo 'cost_usd: 1' >&2; echo Did; echo 'verdict: done'")
    late = project.begin(naming("big"))
    project.advance(days=1)
    project.run("subagent-stop", late, "--verdict", "done", "--content", "Late.")
    project.ok("resume", 4, "--accept", late)
    [map] = project.ok("stats", "--by", "model")["maps"]
    fields = ("node", "host", "model", "visits", "accepted_late", "cost_usd")
    assert [tuple(each[name] for name in fields) for each in map["nodes"]] == [
        ("work", "command", "big", 2, 0, 2),
        ("work", "command", "[red]small", 1, 0, 1),
        ("work", None, "big", 1, 1, None),
    ]
    assert (map["visits"], node(project)["visits"], "model" in node(project)) == (4, 4, False)
    assert "on command, with [red]small" in project.run("stats", "--by", "model").out
    assert project.run("stats", "--by", "colour").status == 2
