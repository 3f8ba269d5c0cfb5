"""What a person reads of parents, children and waits."""

import json

from os_sdlc import Client
from os_sdlc.api.completion import choices
from os_sdlc.workflow.engine import notifications
from tests.support.families import CHILD, SPLITTING, play, split, start_parent
from tests.support.maps import SIMPLE
from tests.support.session import context

CHAIN = ("{key: a, task: First}", "{task: Second, after: a}", "Apart")
ASKING = """
    nodes:
      work: {edges: {done: complete, stuck: failed, unsure: approve}}
      approve: {ask: Go on., edges: {go: complete}}
"""
NESTING = "nodes: {all: {map: leaf.yaml, edges: {pass: complete}}}"


def sections(project, *flags):
    blocks = project.run("status", *flags).out.split("\n\n")[1:]
    return {block.partition(" (")[0]: block for block in blocks}


def commands(project, id):
    return project.history(id)["commands"]


def test_children_are_under_their_parent_unless_they_need_a_person(project, each_database):
    start_parent(project, child=ASKING)
    split(project, "One", "Two", "Three")
    play(project, 2), play(project, 3, "unsure")
    found = sections(project)
    assert list(found) == ["Needs you", "Active"]
    assert "3  Two" in found["Needs you"] and "part of 1" in found["Needs you"]
    assert found["Active"].startswith("Active (1)")
    for words in ("1 of 3 children complete", "waits for its children", "2  ↳ One", "4  ↳ Three"):
        assert words in found["Active"]
    assert project.rows()[0]["children_by_state"] == {"complete": 1, "active": 2}
    assert "part of 1" in sections(project, "--grep", "three")["Active"]


def test_a_big_family_shows_what_runs_and_what_failed_and_counts_the_rest(project):
    start_parent(project)
    split(project, *(f"Part {number}" for number in range(2, 42)))
    play(project, 40, "stuck")
    project.ok("subagent-start", project.steps(41)[0]["dispatch_id"])
    active = sections(project)["Active"]
    assert active.count("↳ Part") == 11
    assert "↳ Part 40" in active and "↳ Part 41" in active
    assert "and 29 more: os-sdlc implementation-status 1" in active
    assert sections(project, "--all")["Active"].count("↳ Part") == 40
    assert project.run("implementation-status", 1).out.count("  Part ") == 40


def test_finished_children_push_no_task_off_the_board(project, monkeypatch):
    monkeypatch.setattr("os_sdlc.views.board.RECENTLY_FINISHED", 2)
    project.ok("cancel", project.start())
    start_parent(project)
    split(project, "One", "Two", id=2)
    play(project, 3), play(project, 4), play(project, 2)
    assert [row["implementation_id"] for row in project.rows()] == [2, 1]
    assert [step["implementation_id"] for step in project.ok("next-step")["finished"]] == [2, 1]


def test_a_failed_child_has_one_remedy_at_a_time_and_it_works(project):
    start_parent(project)
    split(project, *CHAIN)
    play(project, 2, "stuck")
    assert list(sections(project)) == ["Active"]
    assert commands(project, 2) == ["os-sdlc resume 2"]
    assert project.paste(commands(project, 2)[0]).status == 0

    play(project, 2, "stuck"), play(project, 4)
    [(heading, text)] = sections(project).items()
    offered = [line.strip() for line in text.splitlines() if line.strip().startswith("os-sdlc res")]
    assert (heading, "2  ↳ First" in text, offered) == ("Failed", True, ["os-sdlc resume 1"])
    assert commands(project, 2) == ["os-sdlc resume 1 --at build"]
    assert project.paste(commands(project, 2)[0]).status == 0
    project.steps(1), play(project, 2), play(project, 3)
    assert [step["node"] for step in project.steps(1)] == ["review"]


def test_a_grandchilds_remedy_is_at_the_top_and_a_parent_that_went_on_leaves_none(project):
    project.write("../leaf.yaml", CHILD)
    start_parent(project, child=NESTING)
    split(project, "One"), project.steps()
    play(project, 3, "stuck")
    assert commands(project, 3) == ["os-sdlc resume 1 --at build"]
    assert "3    ↳ One" in sections(project)["Failed"]

    id = start_parent(project, SPLITTING.replace("fail: failed", "fail: review"))
    split(project, "Two", id=id)
    play(project, id + 1, "stuck")
    assert commands(project, id + 1) == []


def test_a_parents_cost_is_shown_with_its_childrens(project, each_database):
    start_parent(project)
    split(project, "One", "Two"), play(project, 2), play(project, 3), play(project, 1)
    project.sql("UPDATE dispatches SET cost_usd = 1.5 WHERE worker = 'agent'")
    assert (
        "$6.00 in all, of which its children $3.00" in project.run("implementation-status", 1).out
    )
    parent, child = project.ok("stats", "--map", "map")["maps"]
    assert (parent["cost_usd"], child["map"], child["cost_usd"]) == (3, "child", 3)
    assert [
        (node["only_waits"], node["submaps"], node["children_cost_usd"]) for node in parent["nodes"]
    ] == [(False, [], None), (True, ["child"], 3), (False, [], None)]


def test_a_family_notifies_only_of_what_a_person_can_act_on(project, monkeypatch):
    heard = []
    monkeypatch.setenv("OS_SDLC_NOTIFY", "true")
    monkeypatch.setattr(
        notifications, "_launch", lambda _, payload, tx: heard.append(json.loads(payload))
    )
    start_parent(project, child=ASKING)
    split(project, "One", "Two", "Three", "Four")
    play(project, 2), play(project, 3, "stuck"), play(project, 4, "unsure")
    project.ok("answer", "--task", 4, "go")
    play(project, 5, "stuck"), project.rows()
    assert [(each["implementation_id"], each["parent_id"], each["event"]) for each in heard] == [
        (3, 1, "failed"),
        (4, 1, "needs_response"),
        (1, None, "failed"),
    ]


def test_a_note_to_a_parent_reaches_its_descendants_and_nobody_else(project, session):
    start_parent(project)
    split(project, "One", "Two")
    project.start(SIMPLE)
    ids = {step["implementation_id"]: step["dispatch_id"] for step in project.steps()}
    for id in (2, 3, 4):
        session.launch(ids[id], f"a{id}")
        project.ok("subagent-start", ids[id])
    assert project.ok("tell", 1, "Use tabs.")["running"] == [ids[2], ids[3]]
    assert project.ok("tell", 2, "Be brief.")["running"] == [ids[2]]
    first, second = context(session.after_tool("a2")), context(session.after_tool("a3"))
    assert ["Use tabs." in first, "Be brief." in first] == [True, True]
    assert ["Use tabs." in second, "Be brief." in second] == [True, False]
    assert (session.after_tool("a3"), session.after_tool("a4")) == (None, None)


def test_a_parents_logs_tell_its_childrens_in_order_and_once(project, each_database):
    start_parent(project)
    split(project, "One", "Two")
    play(project, 3, content="The second.")
    before = Client().logs(1)
    play(project, 2, content="The first."), play(project, 1, content="Reviewed.")
    since = Client().logs(1, after=before["position"])

    def endings(page):
        ends = [each for each in page["entries"] if each["kind"] == "ended"]
        return [(each["implementation_id"], each["node"]) for each in ends]

    assert endings(before) == [(1, "split"), (3, "work")]
    assert endings(since) == [(2, "work"), (1, "build"), (1, "review")]
    text = project.run("logs", 1, "-f").out
    order = ["── build", "[3]   The second.", "[2] Task 2: complete", "\n  Reviewed."]
    assert sorted(order, key=text.index) == order
    assert "The second." not in project.run("logs", 2).out


def test_completion_offers_a_failed_child_and_no_childs_key(project):
    start_parent(project)
    split(project, *CHAIN), play(project, 2, "stuck")
    assert (2, "failed, part of 1: First") in choices(Client().context, "tasks", 0)
    assert choices(Client().context, "predecessors", 0) == [(1, "Add CSV export")]
