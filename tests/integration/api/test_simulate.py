"""simulate: the path that a real task would take, with nothing run."""

import json
import tempfile
from itertools import chain, repeat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from os_sdlc import Client
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import connect
from tests.support.families import CHILD, SPLITTING, listing
from tests.support.maps import REVIEW, SIMPLE

UNLISTED = SPLITTING.replace("{done: build}", "{done: build, error: build}")


def simulated(project, map, *verdicts):
    project.write("child.yaml", CHILD)
    flags = chain(*(("--verdict", each) for each in verdicts))
    walk = project.ok("simulate", project.write("m.yaml", map), *flags)
    steps = [f"{visit['node']}={visit['verdict']}" for visit in walk["path"]]
    return " ".join([*steps, walk["implementation_state"]])


@pytest.mark.parametrize(
    ("map", "verdicts", "path"),
    [
        (SIMPLE, [], "work=done complete"),
        (SIMPLE, ["work = Again, ", "work=again"], "work=again work=again work=done complete"),
        (SIMPLE, ["work=error", "triage=abandon"], "work=error triage=abandon failed"),
        ("nodes: {a: {edges: {error: failed, done: complete}}}", [], "a=done complete"),
        ("nodes: {a: {run: x, edges: {pass: complete}}}", ["a=fail"], "a=fail failed"),
        (REVIEW, ["review=fail"], "review=fail fix=done review=pass complete"),
        (
            REVIEW,
            ["review=fail", "review.bugs=error"],
            "review=error triage=redo review=pass complete",
        ),
        (UNLISTED, ["split=error"], "split=error build=error failed"),
        (SPLITTING, ["build=fail"], "split=done build=fail failed"),
        (SPLITTING, ["build/work=stuck"], "split=done build=fail failed"),
    ],
)
def test_a_node_gives_its_verdicts_in_turn_and_then_its_first_edges(project, map, verdicts, path):
    assert simulated(project, map, *verdicts) == path


def test_a_failed_child_is_resumed_where_it_failed():
    verdicts = {"build/review": "error", "build/triage": "abandon", "triage": "build"}
    path = Client().simulate("epic", verdict=verdicts)["path"]
    walks = [[each["node"] for each in visit["child"]["path"]] for visit in path if visit["child"]]
    assert walks == [["implement", "check", "review", "triage"], ["review", "land"]]


def test_a_walk_that_never_ends_stops_as_active(project):
    endless = "nodes: {a: {ask: Again, edges: {again: a, stop: complete}}}"
    assert simulated(project, endless) == "a=again " * 1000 + "active"
    project.write("endless.yaml", endless)
    outer = "nodes: {all: {map: endless.yaml, edges: {pass: complete}}}"
    assert simulated(project, outer) == "all=None active"


def test_the_text_shows_branches_children_and_refused_visits(project):
    project.write("child.yaml", REVIEW)
    map = """
        name: "red\\e[31m"
        nodes:
          build: {map: child.yaml, max_visits: 1, edges: {pass: 審査}}
          審査: {edges: {again: build, done: complete}}
    """
    result = project.run("simulate", project.write("m.yaml", map), "--verdict", "審査=again,done")
    assert result.out.splitlines() == [
        "build                      pass  ──▶ 審査",
        "│ build/review             pass  ──▶ complete",
        "│ ║ build/review.bugs      pass",
        "│ ║ build/review.security  pass",
        "審査                       again ──▶ build",
        "build                      error ╌╌▶ failed  (its visits are used up)",
        "",
        "A task on red␛[31m would fail after 3 visits. Nothing was run.",
    ]
    assert result.err == "warning: the walk ended before 審査 gave: done\n"


@pytest.mark.parametrize(
    ("verdict", "code", "remedy"),
    [
        ("aprove=build", "unknown_node", "use approve"),
        ("implement=done", "unknown_node", "use build/implement"),
        ("build/land=conflcit", "unknown_verdict", "use conflict"),
    ],
)
def test_a_wrong_name_is_refused_with_the_right_one(project, verdict, code, remedy):
    error = project.error("simulate", "epic", "--verdict", verdict)
    assert (error["code"], error["remedy"]) == (code, remedy)


def test_briefs_are_the_real_ones_with_vars_and_earlier_handoffs():
    plan, _, build, *_ = Client().simulate("epic", vars={"check": "tox -q"}, briefs=True)["path"]
    implement, check, review, _ = build["child"]["path"]
    assert "```tasks" in plan["brief"]
    assert "The next step runs `tox -q`" in implement["brief"]
    assert "(what plan handed off)" in implement["brief"]
    assert "(what implement handed off)" in review["brief"]
    assert check["brief"] is Client().simulate("epic")["path"][0]["brief"] is None


def test_it_runs_stores_and_announces_nothing_and_needs_no_repository(tmp_path, monkeypatch):
    nodes = "a: {run: touch ran, edges: {pass: b}}, b: {ask: Well, edges: {go: complete}}"
    Path("m.yaml").write_text(f"nodes: {{{nodes}}}")
    monkeypatch.setenv("OS_SDLC_NOTIFY", "touch told")
    monkeypatch.setattr("subprocess.Popen", None)
    before = set(tmp_path.rglob("*"))
    for map in ("m.yaml", "epic"):
        assert Client().simulate(map, briefs=True)["implementation_state"] == "complete"
    assert set(tmp_path.rglob("*")) == before


def test_the_shell_completes_a_node_with_its_verdicts(project):
    line = {"COMP_WORDS": "os-sdlc simulate epic --verdict build/la", "COMP_CWORD": "4"}
    out = project.call(env={"_OS_SDLC_COMPLETE": "bash_complete", **line}).out
    assert out.split() == [
        f"plain,build/land={each}" for each in ("pass", "conflict", "fail", "error")
    ]


# A command takes the first line of its node's file as its exit status, or else 0.
EXITS = {"pass": 0, "fail": 1, "error": 127}
COMMAND = 'read s < "{0}" || s=0; tail -n +2 "{0}" > "{0}.new"; mv "{0}.new" "{0}"; exit $s'
KINDS = ("ask", "agent", "parallel", "run")
EXPIRE = "UPDATE dispatches SET deadline_at = created_at WHERE id = :id"
ROUTES = """
    SELECT from_node, verdict, to_node FROM events
    WHERE kind = 'routed' AND implementation_id >= :id ORDER BY id
"""


@st.composite
def nodes(draw, kinds=("map", *KINDS)):
    """Each node's kind, edges, visits and listed verdicts. Every node leads to the next."""
    names = "abcd"[: draw(st.integers(2, 4))]
    drawn = {}
    for name, following in zip(names, [*names[1:], "complete"], strict=True):
        kind = draw(st.sampled_from(kinds))
        edges = {"pass": following}
        for verdict in ("fail", "error"):
            if target := draw(st.sampled_from([*names, *names, "failed", "complete", None])):
                edges[verdict] = target
        is_open = kind in ("agent", "ask")
        verdicts = st.lists(st.sampled_from([*edges, "error"] if is_open else [*EXITS]), max_size=4)
        drawn[name] = {
            "kind": kind,
            "written": {"edges": edges, "max_visits": draw(st.integers(1, 2))},
            "lists": [draw(verdicts), draw(verdicts)],
            "inner": draw(nodes(KINDS)) if kind == "map" else None,
            "variant": draw(st.booleans()),
        }
    return drawn


def write_map(folder, drawn, listed, prefix=""):
    def command(name, verdicts):
        listed[name] = verdicts
        file = folder / name.replace("/", "-")
        file.write_text("".join(f"{EXITS[each]}\n" for each in verdicts))
        return COMMAND.format(file)

    written = {}
    for name, node in drawn.items():
        kind, full, (first, second) = node["kind"], prefix + name, node["lists"]
        if kind == "map":
            keys = {"map": str(write_map(folder, node["inner"], listed, f"{full}/"))}
            if node["variant"] and drawn["a"]["kind"] in ("agent", "ask"):
                keys["each"] = "a"
        elif kind == "parallel":
            keys = {kind: {"x": {}, "y": {"run": command(f"{full}.y", second)}}}
            listed[f"{full}.x"] = first
        elif kind in ("agent", "ask"):
            keys = {kind: "x", **({"deadline_minutes": 60} if node["variant"] else {})}
            listed[full] = first
        else:
            keys = {kind: command(full, first)}
        written[name] = keys | node["written"]
    path = folder / f"map-{prefix[:1]}.yaml"
    path.write_text(json.dumps({"name": prefix or "top", "nodes": written}))
    return path


def real_run(client, id, listed):
    """Play an orchestrator. Return every edge that the family took, and how the task ended."""
    left = {name: chain(verdicts, repeat("pass")) for name, verdicts in listed.items()}
    with connect(client.context.location) as ledger:
        while steps := [each for each in client.next_step(id)["steps"] if is_for_us(each)]:
            step, dispatch = steps[0], steps[0]["dispatch_id"]
            with ledger.reading() as tx:
                map = tasks.get(tx, step["implementation_id"]).map_name
            name, handoff = map.removeprefix("top") + step["node"], listing(f"Task {dispatch}")
            if step["action"] == "run_gate":
                client.gate(dispatch=dispatch)
            elif step["action"] == "dispatch":
                client.subagent_stop(dispatch, verdict=next(left[name]), content=handoff)
            elif (verdict := next(left[name])) == "error" and step["deadline_at"]:
                with ledger.transaction() as tx:
                    tx.execute(EXPIRE, id=dispatch)
            else:
                client.answer(dispatch, verdict, note=handoff)
        with ledger.reading() as tx:
            return tx.rows(ROUTES, id=id), tasks.get(tx, id).state


def is_for_us(step):
    return step["action"] in ("dispatch", "run_gate", "await_human")


def routes_of(walk):
    for visit in walk["path"]:
        yield from routes_of(visit["child"]) if visit["child"] else ()
        yield visit["node"], visit["verdict"], visit["target"]


@settings(max_examples=30)
@given(drawn=nodes())
def test_a_real_run_of_the_same_verdicts_takes_the_same_path(tmp_path, drawn):
    folder, listed = Path(tempfile.mkdtemp()), {}
    map = write_map(folder, drawn, listed)
    client = Client(tmp_path / "ledger.db", folder)
    walk = client.simulate(map, verdict={name: it for name, it in listed.items() if it})
    id = client.start("A task", map=map)["implementation_id"]
    assert real_run(client, id, listed) == (list(routes_of(walk)), walk["implementation_state"])
