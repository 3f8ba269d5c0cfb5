"""The verdict `question`: where it leads, how it is shown, and how its answer comes back."""

import json
import re

import pytest

from os_sdlc import Client
from tests.support.programs import eventually
from tests.support.session import context

ASKED = "Which currency?\nThe cart has two."
STAYS = "nodes: {work: {edges: {done: complete}}}"
TRIAGED = """
nodes:
  work: {edges: {done: review, error: triage}}
  review: {edges: {pass: complete, fail: work, error: triage}}
  triage: {ask: 'What now?', edges: {redo: work, abandon: failed}}
"""
RECOVERS = """
nodes:
  work: {edges: {done: complete, error: recover}}
  recover: {edges: {done: complete}}
"""
BRANCHES = """
nodes:
  review:
    parallel: {a: {prompt: Look.}, b: {prompt: Look.}}
    edges: {pass: complete, fail: failed}
"""


def brief_of_the_next(project, id=1):
    return project.ok("brief", project.steps(id)[0]["dispatch_id"])["brief"]


def paste_the_answer(project, words):
    [row] = project.ok("report")["needs_you"]
    [command] = row["next_commands"]
    assert project.paste(command.replace("YOUR ANSWER", words)).status == 0
    return command


@pytest.mark.parametrize(
    ("edges", "node"),
    [
        ("question: other, error: triage", "other"),
        ("error: triage", "triage"),
        ("error: other", "work"),
        ("error: complete", "work"),
        ("", "work"),
    ],
)
def test_it_takes_its_edge_else_an_error_edge_to_a_person_else_stays(project, edges, node):
    map = f"""
    nodes:
      work: {{edges: {{done: other, {edges}}}}}
      other: {{edges: {{done: triage}}}}
      triage: {{ask: 'What now?', edges: {{end: complete}}}}
    """
    reply = project.stop(project.begin(map), "Question ", ASKED)
    assert (reply["state"], reply["verdict"], reply["reason"]) == ("complete", "question", None)
    [step], [row] = reply["next"], project.rows()
    assert (step["node"], row["current_node"], row["last_failure"]) == (node, node, None)
    if node != "other":
        assert (step["action"], step["question"]) == ("await_human", ASKED)
        assert (row["action"], row["question"]) == ("await_human", ASKED)
    walk = project.ok("simulate", "../map.yaml", "--verdict", "work=question")
    first = walk["path"][0]
    assert (first["verdict"], first["target"]) == ("question", None if node == "work" else node)


@pytest.mark.parametrize("map", [STAYS, RECOVERS, TRIAGED])
def test_the_next_agent_reads_the_answer_under_its_question(project, each_database, map):
    project.stop(project.begin(map), "question", ASKED)
    status = project.run("status").out
    assert ("Needs you (1)" in status, status.count("Which currency?")) == (True, 1)
    paste_the_answer(project, "Euros.")
    assert project.steps(1)[0]["node"] == "work"
    brief = brief_of_the_next(project)
    assert re.search(
        r'Which currency\?.*</handoff>\s*<handoff [^>]*"a person"[^>]*>\nEuros', brief, re.S
    )
    assert (brief.count("Which currency?"), brief.count("Euros.")) == (1, 1)
    assert project.ok("report")["needs_you"] == []


def test_every_later_agent_reads_each_question_and_answer(project):
    project.stop(project.begin(TRIAGED), "question", "First?")
    paste_the_answer(project, "One.")
    project.stop(project.steps(1)[0]["dispatch_id"], "question", "Second?")
    project.ok("resume", 1, "--note", "Two.")
    project.stop(project.steps(1)[0]["dispatch_id"], "done", "Built.")
    project.stop(project.steps(1)[0]["dispatch_id"], "question", "Third?")
    assert paste_the_answer(project, "Three.").startswith(
        "os-sdlc resume 1 "
    )  # no answer leads back
    assert project.steps(1)[0]["node"] == "review"
    said = re.findall(r"(?m)^(\w+[?.])\n</handoff>", brief_of_the_next(project))
    assert said == ["Built.", "First?", "One.", "Second?", "Two.", "Third?", "Three."]


def test_the_answer_goes_to_the_agent_that_asked_and_not_to_one_that_failed_before(project):
    [step] = project.stop(project.begin(RECOVERS), "error")["next"]
    project.stop(step["dispatch_id"], "question", ASKED)
    assert (
        project.ok("resume", 1, "--note", "Euros.")["implementations"][0]["current_node"]
        == "recover"
    )


def test_a_note_from_before_the_question_is_not_lost(project):
    project.stop(project.begin(STAYS), "error")
    project.ok("resume", 1, "--note", "Use the csv module.")
    project.stop(project.steps(1)[0]["dispatch_id"], "question", ASKED)
    project.ok("resume", 1, "--note", "Euros.")
    assert "Use the csv module." in brief_of_the_next(project)


def test_it_makes_a_verdict_necessary_only_where_it_is_declared(project):
    assert project.ok("subagent-stop", project.begin(STAYS), "--content", "x")["verdict"] == "done"
    id = project.begin(STAYS.replace("done:", "question: work, done:"))
    assert project.error("subagent-stop", id, "--content", "x")["code"] == "missing_verdict"
    assert project.ok("brief", id)["brief"].count("\n- question") == 1


def test_neither_a_person_nor_a_command_gives_it(project):
    project.stop(project.begin(TRIAGED), "question", ASKED)
    assert project.error("answer", 2, "question")["code"] == "unknown_verdict"
    path = project.write("m.yaml", "nodes: {a: {run: x, edges: {pass: complete, question: a}}}")
    assert "never gives the verdict 'question'" in project.error("validate", path)["message"]


def test_a_task_that_stays_waits_for_a_person_and_for_nothing_else(project):
    project.start(STAYS)
    project.start(STAYS, "--after", 1)
    run = project.run(
        "run", "--agent-command", "echo 'Which currency?'; echo '**Verdict:** question'"
    )
    assert (run.status, "Which currency?" in run.out) == (3, True)
    for ids in ((), (2,)):
        assert project.ok("next-step", *ids, "--wait", "--timeout", 600)["held_back"] == []
    for words in ((1, "done"), ("--task", 1, "done")):
        assert "resume 1 --note" in project.error("answer", *words)["remedy"]
    following = next(Client().log_pages(1, following=True))["entries"]
    assert following[-1]["commands"] == ["os-sdlc resume 1 --note 'YOUR ANSWER'"]
    [node] = project.ok("stats")["maps"][0]["nodes"]
    assert (node["verdicts"], node["failed"]) == ({"question": 1}, 0)
    assert "`resume --note` at: work" in project.run("graph", "../map.yaml").out
    assert "would wait" in project.run("simulate", "../map.yaml", "--verdict", "work=question").out
    assert project.ok("cancel", 1)["changed"]
    assert project.history()["question"] is None


@pytest.mark.parametrize(
    ("other", "question", "state"),
    [
        ("pass", "A?", "active"),
        ("fail", "A?", "active"),
        ("question", "review.a: A?\n\nreview.b: B?", "active"),
        ("error", None, "failed"),
    ],
)
def test_a_branchs_question_waits_for_the_others(project, other, question, state):
    project.begin(BRANCHES)
    project.stop(1, "question", "A?")
    assert project.history()["question"] is None
    project.stop(2, other, "B?")
    history = project.history()
    assert (history["question"], history["implementation_state"]) == (question, state)
    project.ok("resume", 1, "--note", "Yes.")
    assert [step["node"] for step in project.steps(1)] == ["review.a", "review.b"]
    assert re.search(r"A\?.*Yes\.", brief_of_the_next(project), re.S)


def test_a_parallel_node_can_have_an_edge_for_it(project):
    project.begin(BRANCHES.replace("fail: failed", "question: review"))
    project.stop(1, "question")
    assert [step["dispatch_id"] for step in project.stop(2, "pass")["next"]] == [3, 4]
    edges = project.ok("graph", "../map.yaml")["edges"]
    assert [each["target"] for each in edges if each["verdict"] == "question"] == ["review"]


@pytest.mark.parametrize(("map", "is_taken"), [(STAYS, True), (TRIAGED, True), (RECOVERS, False)])
def test_a_late_question_can_be_accepted_unless_the_task_has_gone_on(project, map, is_taken):
    project.begin(map)
    project.advance(hours=1)
    assert not project.stop(1, "question", ASKED)["accepted"]
    assert project.run("resume", 1, "--accept", 1).status == (0 if is_taken else 1)
    assert project.history()["question"] == (ASKED if is_taken else None)


def test_a_hook_takes_it_from_the_last_line_and_tells_the_orchestrator(project, session):
    session.launch(project.begin(STAYS), "a1")
    session.stop("a1", f"{ASKED}\n\nverdict: question")
    told = context(session.notify("a1"))
    assert '"Which currency? The cart has two."' in told
    assert (project.ending(1), "os-sdlc resume 1 --note" in told) == ("question", True)


def test_a_parent_waits_for_a_child_that_asks(project):
    project.write("../inner.yaml", STAYS)
    project.start("nodes: {build: {map: ./inner.yaml, edges: {pass: complete}}}")
    assert project.run("run", "--agent-command", "echo Why; echo verdict: question").status == 3
    assert paste_the_answer(project, "Because.").startswith("os-sdlc resume 2 ")
    agent = "grep -q Because. && echo Did it. && echo verdict: done"
    assert project.run("run", "--agent-command", agent).status == 0


@pytest.mark.parametrize("map", [STAYS, TRIAGED])
@pytest.mark.parametrize("is_heard_later", [False, True])
def test_a_notification_has_the_agents_words(project, monkeypatch, map, is_heard_later):
    notify = ("OS_SDLC_NOTIFY", f"cat >> {(heard := project.write('../heard', ''))}")
    monkeypatch.setenv(*notify)
    id = project.begin(map)
    if is_heard_later:
        monkeypatch.delenv(notify[0])
    project.stop(id, "question", ASKED)
    monkeypatch.setenv(*notify)
    project.rows()
    news = json.loads(eventually(heard.read_text))
    assert (news["event"], news["detail"]) == ("needs_response", ASKED)


@pytest.mark.parametrize("name", ["feature", "bugfix", "ship", "epic", "pull-request"])
def test_in_a_bundled_map_every_agents_question_goes_to_triage(project, name):
    nodes = project.ok("validate", name)["nodes"]
    asking = [each for each in nodes if each["kind"] in ("agent", "parallel") and each["edges"]]
    assert {each["edges"].get("question", each["edges"]["error"]) for each in asking} == {"triage"}


def test_at_most_ten_lines_of_a_brief_are_for_it_and_for_follow_ups(project):
    brief = project.ok("brief", project.begin(TRIAGED))["brief"]
    added = [line for line in brief.splitlines() if re.search("question|follow-ups", line)]
    assert "weakening a test" in added[0]
    # As a reader sees them: at 100 columns, and with the blank line after the follow-ups. Of the
    # line that lists the verdicts, only a few words are new.
    assert sum(-(-len(line.replace(str(project.root), "")) // 100) for line in added[:-1]) + 1 <= 10
