"""Every view names the step that ended a task or sent it to a person, and why."""

import json
from html import unescape

import pytest

from tests.support import site
from tests.support.maps import SIMPLE
from tests.support.programs import eventually

# The first agent gives up, the second mends that, and then the check fails.
CHECKED = """
nodes:
  work: {edges: {done: check, error: rescue}}
  rescue: {edges: {done: check, error: triage}}
  check: {run: echo 'expected 42'; exit 3, edges: {pass: complete, fail: END}}
  triage: {ask: 'What now?', edges: {redo: work, abandon: failed}}
"""
REVIEWED = """
nodes:
  review: {parallel: {bugs: {}, security: {}}, edges: {pass: complete, fail: failed}}
"""
AGENT = """
if [ $OS_SDLC_NODE = work ]; then printf 'Old trouble.\\nverdict: error'
else printf 'Mended.\\nverdict: done'; fi
"""


def page(path):
    return unescape(site.get(path).text)


def views(project):
    """What each view says of task 1, without the past that a timeline lists."""
    shown = {
        "status": project.run("status").out,
        "timeline": project.run("implementation-status", 1).out.rpartition("\n\n")[2],
        "summary": project.run("run", 1, "--agent-command", "false").out,
        "step": project.steps(1)[0]["instruction"],
        "board": page("/").rpartition("</select>")[2],  # its filter names every state
        "page": page("/implementations/1").partition('id="columns"')[0],
    }
    return {name: " ".join(text.split()) for name, text in shown.items()}


def deciders(project):
    return [(step["node"], step["verdict"]) for step in project.history()["why"]]


@pytest.mark.parametrize("end", ["failed", "triage"])
def test_a_failed_check_is_named_and_a_mended_failure_is_not(project, each_database, end):
    project.start(CHECKED.replace("END", end))
    project.run("run", "--agent-command", AGENT)
    for name, text in views(project).items():
        assert "Dispatch 3 (check) ended with the verdict fail (exit 3)." in text, name
        assert "expected 42" in text, name
        assert "agent_error" not in text, name
    assert project.rows()[0]["last_failure"]["node"] == "work"


def test_the_reviewer_that_failed_it_is_named_and_notified(project, monkeypatch, tmp_path):
    (heard := tmp_path / "heard").touch()
    monkeypatch.setenv("OS_SDLC_NOTIFY", f"cat >> {heard}")
    project.stop(project.begin(REVIEWED), "fail", "It leaks\nthe key.")
    project.stop(2, "pass", "Fine.")
    for name, text in views(project).items():
        assert "Dispatch 1 (review.bugs) ended with the verdict fail." in text, name
        assert "It leaks the key." in text, name
        assert "Dispatch 2" not in text, name
    eventually(lambda: heard.read_text().endswith("\n"))
    alert = json.loads(heard.read_text())
    assert (alert["node"], alert["why"]) == ("review.bugs", project.history()["why"])


def test_a_used_up_node_and_an_answer_come_with_what_led_to_them(project):
    project.stop(project.begin(SIMPLE.replace("agent: programmer", "max_visits: 1")), "again")
    assert deciders(project) == [("work", "again"), ("work", "error")]
    project.ok("answer", 3, "abandon", "--note", "Not worth it.")
    assert deciders(project) == [("work", "again"), ("work", "error"), ("triage", "abandon")]
    assert project.history()["why"][-1]["excerpt"] == "Not worth it."


def test_an_accepted_handoff_takes_the_place_of_its_failure_and_all_that_followed(project):
    project.begin("""
        nodes:
          work: {edges: {done: approve, error: rescue}}
          rescue: {edges: {done: failed}}
          approve: {ask: 'Ship it?', edges: {ship: complete}}
    """)
    project.ok("subagent-stop", 1)
    project.stop(1, content="Late, but whole.")
    project.stop(2)
    project.ok("resume", 1, "--accept", 1)
    assert deciders(project) == [("work", "done")]


def test_a_task_that_is_complete_or_cancelled_blames_nothing_mended(project):
    project.stop(project.begin(), "error")
    project.ok("answer", 2, "redo")
    assert deciders(project) == []
    project.ok("cancel", 1)
    assert [name for name, text in views(project).items() if "agent_error" in text] == []
    project.ok("resume", 1)
    project.steps()
    project.ok("cancel", 1)
    assert [step["reason"] for step in project.history()["why"]] == ["cancelled"]
    project.ok("resume", 1)
    project.stop(project.steps()[0]["dispatch_id"])
    assert deciders(project) == [("work", "done")]
    assert [name for name, text in views(project).items() if "cancelled" in text] == []


def test_a_crashed_agents_stderr_is_named_everywhere_and_shown_in_full_views(project):
    project.start()
    project.run("run", "--agent-command", "printf 'Traceback here\\nlast line\\n' >&2; exit 5")
    path = project.rows()[0]["why"][0]["stderr_log"]
    assert path.endswith("logs/dispatch-1.stderr.log")
    said = views(project)
    assert all(path in said[name] for name in ("status", "timeline", "summary", "step"))
    assert "Traceback here" in project.run("implementation-status", 1).out
    assert "Traceback here" in page("/implementations/1")


def test_a_running_agents_log_is_named(project):
    project.start()
    runner = project.spawn("run", "--agent-command", "echo Working; exec sleep 600")
    eventually(lambda: project.rows()[0]["log"])
    [row] = project.rows()
    assert row["stderr_log"] is None
    for line in (["status"], ["implementation-status", 1]):
        assert f"log: {row['log']}" in project.run(*line).out
    runner.terminate()
    runner.wait()


def test_of_branches_that_all_passed_the_last_one_completed_it(project):
    project.begin(REVIEWED)
    project.stop(2, "pass")
    project.stop(1, "pass")
    assert deciders(project) == [("review.bugs", "pass")]
