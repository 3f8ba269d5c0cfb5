"""The list of tasks in a handoff: finding it, refusing it, and what it can't do."""

import re
from textwrap import indent

import pytest

from os_sdlc.backlog.read import tasks_in
from os_sdlc.errors import Problem
from os_sdlc.ledger.location import locate
from os_sdlc.workflow.handoffs import spool
from os_sdlc.workflow.handoffs.submit import Submission
from tests.support.families import listing, play, split, start_parent, states

BLOCK = "```tasks\n- One\n- Two\n```"
EXAMPLE = "```tasks\n- An example\n```"
BAD = listing("One", "{task: Two, map: other}")
BOMB = [f"&a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]


@pytest.mark.parametrize(
    "handoff",
    [
        BLOCK.replace("\n", "\r\n"),
        indent(BLOCK, "      "),
        indent(BLOCK, "\t"),
        "1. " + indent(BLOCK, "   ").lstrip(),
        "  ```tasks\n- One\n- Two\n```",
        BLOCK.replace("```", "~~~"),
        BLOCK.replace("```", "````") + "`  ",
        BLOCK.replace("tasks", " Tasks "),
        BLOCK.replace("tasks", "yaml tasks"),
        '```tasks\n[{"task": "One"}, "Two"]\n```',
        f"{EXAMPLE}\nOr rather:\n{BLOCK}\nThat is all.",
        f"{BLOCK}\n````markdown\n{EXAMPLE}\n````",
        f"{BLOCK}\n~~~\n{EXAMPLE}\n~~~",
        f"```markdown\n{EXAMPLE}\n```\n{BLOCK}",
        f"{BLOCK}\n{indent(EXAMPLE, '> ')}",
        f"```tasks``` is how it is marked.\n{BLOCK}\n```sh\nmake",
    ],
)
def test_the_last_block_is_found_as_agents_write_it(handoff):
    assert [each.text for each in tasks_in(handoff)] == ["One", "Two"]


def test_a_fence_in_a_tasks_text_does_not_end_the_list():
    text = f"Document this:\n{EXAMPLE}"
    found = tasks_in(listing("|\n" + indent(text, "  "), "Two"))
    assert [each.text for each in found] == [text, "Two"]


@pytest.mark.parametrize(
    ("handoff", "said"),
    [
        (f"{EXAMPLE}\n```tasks\n- One\n- Tw", "line 4: this block is never closed"),
        (f"{EXAMPLE}\n```sh\nmake\n{BLOCK}", "line 4: this block is never closed, so it hides"),
        ("Plan.\n```tasks\n```", "line 2: the block is empty"),
        (BAD, "line 5: 'map' does not apply"),
        (listing("{task: One, set: {check: 'true'}}"), "'set' does not apply"),
        (listing("{task: One, map: ~}"), "'map' does not apply"),
        (listing("{task: One, run: make}"), "unknown key 'run'"),
        (listing("{task: One, <<: {map: other}}"), "'map' does not apply"),
        (listing("{number: 1, title: One, map: other}"), "'map' does not apply"),
        (listing("!include other.yaml"), "YAML tag"),
        ("```tasks\ndefaults: {map: other}\ntasks: [One]\n```", "must be a list"),
        ("```tasks\n- One\n---\n- Two\n```", "second YAML document"),
        (listing("{task: One, after: 1}"), "the key of no task in this list"),
        (listing("{task: One, key: a, after: a}"), "a cycle"),
        (listing("One", "One"), "repeated"),
        (listing("Fix bug #12"), "this line is a comment"),
        pytest.param(listing(*range(201)), "line 204: the list is over the limit", id="201"),
        pytest.param(listing(*range(20_000)), "limit of 200 tasks", id="20000"),
        pytest.param(listing("x" * 2**20), "limit of 1 MiB", id="long"),
        pytest.param(listing(*BOMB), "aliases expanded", id="bomb"),
        pytest.param(listing("[" * 5000), "deeper|depth", id="deep"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(handoff, said):
    with pytest.raises(Problem, match=said) as raised:
        tasks_in(handoff)
    assert raised.value.code == "invalid_tasks"


def test_a_tasks_text_reaches_no_command_and_no_var(project):
    task = "${check} $(touch made) `touch made`"
    child = """
        vars: {check: 'printf %s "$OS_SDLC_TASK" > seen'}
        nodes: {check: {run: '${check}', edges: {pass: complete}}}
    """
    start_parent(project, child=child)
    split(project, f"!!python/name:os.system '{task}'")
    project.ok("gate", "--dispatch", project.steps(2)[0]["dispatch_id"])
    assert {each.name for each in project.root.glob("[!.]*")} == {"seen"}
    assert (project.root / "seen").read_text() == task


def test_a_bad_list_leaves_the_dispatch_open_and_the_remedy_works(project):
    start_parent(project), project.steps()
    error = project.error("subagent-stop", 1, "--content", BAD)
    assert (error["code"], project.ending(1)) == ("invalid_tasks", "running")
    fetch, again = re.findall(r"(?m)^ +(os-sdlc .*)", error["remedy"])
    assert project.paste(fetch).status == 0
    file = project.root / ".os-sdlc/handoffs/1.md"
    file.write_text(file.read_text().replace(", map: other", ""))
    assert project.paste(again).status == 0
    assert states(project) == ["active"] * 3


def test_a_saved_handoff_with_a_bad_list_is_kept_and_settles_nothing(project):
    start_parent(project), project.steps()
    assert spool.save(locate(None, str(project.root)), Submission(1, "done", BAD, {}), None)
    assert (project.ending(1), project.dispatch(1)["late_content"]) == ("running", BAD)


def test_a_final_message_with_a_bad_list_fails_says_why_and_cannot_be_accepted(project):
    start_parent(project)
    said = project.write("../said", f"{BAD}\nverdict: done")
    assert project.run("run", "--agent-command", f"cat {said}").status == 1
    failed = project.dispatch(1)
    assert (failed["reason"], failed["late_content"]) == ("stopped_without_settlement", BAD)
    assert "line 5: 'map' does not apply" in failed["detail"]
    error = project.error("resume", 1, "--accept", 1)
    assert "'map' does not apply" in error["message"]
    assert project.paste(error["remedy"].partition(": ")[2]).status == 0
    brief = project.ok("brief", project.steps()[0]["dispatch_id"])["brief"]
    assert "'map' does not apply" in brief
    assert BAD in brief


def test_an_agent_that_gives_up_is_not_refused_for_its_list(project):
    start_parent(project)
    play(project, 1, "error", BAD)
    assert project.ending(1) == "agent_error"


def test_a_persons_list_is_checked_too(project):
    map = """
        nodes:
          split: {ask: Which tasks, edges: {done: build}}
          build: {map: child.yaml, each: split, edges: {pass: complete}}
    """
    start_parent(project, map)
    assert project.error("answer", 1, "done", "--note", BAD)["code"] == "invalid_tasks"
    project.ok("answer", 1, "done", "--note", BLOCK)
    assert project.steps(1)[0]["children"] == [2, 3]
