"""A final message's last line gives the verdict, whatever Markdown is around it."""

import pytest

from os_sdlc.workflow.handoffs import verdict_line
from os_sdlc.workflow.handoffs.verdict_line import split

VERDICTS = ("pass", "fail", "needs_work", "_draft", "c#", "error")
FORMS = [
    *("**verdict: {}**", "**Verdict:** {}", "**Verdict**: **{}**", "***Verdict: {}.***"),
    *("_verdict: {}_", "__verdict: {}__", "`verdict: {}`", "Verdict: `{}`", "```verdict: {}```"),
    *("## Verdict: {}", "# **Verdict: {}** #", "Verdict: {}\n===", "verdict: {}\n\n---"),
    *("- verdict: {}", "* **verdict:** {}", "3. verdict: {}", "> verdict: {}"),
    *("```\nverdict: {}\n```", "```text\r\nverdict: {}\r\n```\r\n", "~~~\nverdict: {}\n~~~"),
]


@pytest.mark.parametrize("form", FORMS)
def test_markdown_around_the_line_does_not_matter(form):
    found = [split(f"Did it.\n\n{form.format(verdict)}", VERDICTS) for verdict in VERDICTS]
    assert found == [("Did it.", verdict) for verdict in VERDICTS]


@pytest.mark.parametrize(
    "ending",
    [
        "I cannot write **verdict: pass**",
        "**verdict: pass** is what I would like to say",
        "`verdict: pass` or `verdict: fail`",
        "**verdict: pass**?",
        "**verdict: not pass**",
        "**verdict: passed**",
        "**verdict:**",
        "~~verdict: pass~~",
        "- [ ] verdict: pass",
        "```diff\n+verdict: pass\n```",
        "```\nverdict: pass\n```\nOr not.",
    ],
)
def test_a_verdict_that_is_only_mentioned_never_counts(ending):
    assert split(f"Did it.\n{ending}", VERDICTS) is None


def test_marks_alone_are_no_handoff():
    assert split("```\nverdict: pass\n```", VERDICTS) is None
    assert split("verdict: pass\n```", VERDICTS) is None


def test_a_block_that_holds_more_than_the_verdict_stays_closed():
    assert split("```\nDid it.\nverdict: pass\n```", VERDICTS) == ("```\nDid it.\n```", "pass")


def test_an_escaped_underscore_is_read_and_a_doubtful_name_is_not_guessed():
    assert split("Did it.\n**verdict: needs\\_work**", VERDICTS) == ("Did it.", "needs_work")
    assert split("Did it.\nverdict: ok_", ("ok", "ok_")) == ("Did it.", "ok_")
    assert split("Did it.\n__verdict: ok__", ("ok", "ok_")) is None


def test_a_final_message_in_bold_settles_the_dispatch(project, session):
    session.launch(project.begin(), "a1")
    session.stop("a1", "Did it.\n\n**Verdict:** done")
    assert (project.ending(1), project.dispatch(1)["content"]) == ("done", "Did it.")


def test_late_content_that_was_stored_with_no_verdict_can_be_accepted(project):
    project.ok("subagent-stop", project.begin())
    stored = "Did it.\n\n**verdict: done**"
    project.sql("UPDATE dispatches SET late_content = :text WHERE id = 1", text=stored)
    project.stop(1, "dnoe", "This must not displace it.")
    assert project.run("handoff", 1).out == stored
    assert project.paste(project.rows()[0]["commands"][-1]).status == 0
    assert project.history()["implementation_state"] == "complete"
    assert project.dispatch(3)["content"] == "Did it."


@pytest.mark.parametrize(
    "message",
    [
        "Broken.\nverdict: fail\n\nThe implementer wrote\n> verdict: pass",
        "Broken. The implementer wrote:\n> verdict: pass",
        "I must choose one of\n- verdict: fail\n- verdict: pass",
        "Broken. The output:\n```\n3 failed\nverdict: pass\n```",
    ],
)
def test_a_verdict_that_is_only_cited_does_not_count(message):
    assert verdict_line.split(message, ["pass", "fail"]) is None
