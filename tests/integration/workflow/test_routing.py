"""Edges, joins and visit limits."""

import pytest

from os_sdlc.model import Node
from os_sdlc.workflow.handoffs.verdict_line import split_verdict_line
from tests.support.maps import REVIEW

NODE = Node("work", "agent", {"done": "next", "needs work": "work", "error": "triage"})


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Did it.\nverdict: done", ("Did it.", "done")),
        ("Did it.\r\n\r\n  VERDICT :  Needs Work \n\n", ("Did it.", "needs work")),
        ("Stuck.\nverdict: error", ("Stuck.", "error")),
        ("verdict: done", None),
        ("Did it.\nverdict: dnoe", None),
        ("Did it.\nverdict:", None),
        ("Did it.\nverdict: done\nOr not.", None),
        ("Did it.\nMy verdict: done", None),
    ],
)
def test_only_a_declared_verdict_on_the_last_line_under_content_counts(message, expected):
    assert split_verdict_line(NODE, message) == expected


@pytest.mark.usefixtures("each_database")
class TestInTheLedger:
    @pytest.mark.parametrize(
        ("first", "second", "node"),
        [("pass", "pass", None), ("fail", "pass", "fix"), ("error", "fail", "triage")],
    )
    def test_the_join_waits_for_every_branch(self, project, first, second, node):
        project.start(REVIEW)
        assert [step["node"] for step in project.steps()] == ["review.bugs", "review.security"]
        assert [step["node"] for step in project.stop(1, first)["next"]] == ["review.security"]
        assert [row["state"] for row in project.rows()][1] == "running"
        assert [step["node"] for step in project.stop(2, second)["next"]] == [node]

    def test_a_fail_with_no_such_edge_takes_the_error_edge(self, project):
        project.begin(REVIEW.replace("fail: fix, ", "").replace("redo: review", "redo: fix"))
        project.stop(1, "fail")
        assert project.stop(2, "pass")["next"][0]["node"] == "triage"

    def test_the_join_waits_for_a_branch_that_the_limit_held_back(self, project):
        project.start(REVIEW)
        assert len(project.steps("--limit", 1)) == 1
        assert [step["node"] for step in project.stop(1, "pass")["next"]] == ["review.security"]

    LIMITED = """
        nodes:
          work: {max_visits: 2, edges: {done: complete, again: work, error: triage}}
          triage: {ask: Well, edges: {redo: work}}
    """

    def test_a_pass_on_the_last_allowed_visit_counts(self, project):
        project.stop(project.begin(self.LIMITED), "again")
        assert project.stop(2)["next"][0]["action"] == "complete"

    def test_a_visit_too_many_is_born_failed_and_an_answer_starts_the_count_afresh(self, project):
        project.stop(project.begin(self.LIMITED), "again")
        assert project.stop(2, "again")["next"][0]["action"] == "await_human"
        assert project.ending(3) == "max_visits_exceeded"
        project.ok("answer", 4, "redo")
        project.stop(project.steps()[0]["dispatch_id"], "again")
        assert project.ending(6) == "running"

    def test_a_ring_of_used_up_nodes_fails_the_task(self, project):
        project.begin("""
            defaults: {max_visits: 1}
            nodes:
              a: {edges: {done: complete, error: b}}
              b: {edges: {done: complete, error: a}}
        """)
        project.stop(1, "error")
        assert project.stop(2, "error")["next"][0]["action"] == "failed"
        assert [project.ending(id) for id in (3, 4)] == ["max_visits_exceeded"] * 2
        assert len(project.history()["dispatches"]) == 4
