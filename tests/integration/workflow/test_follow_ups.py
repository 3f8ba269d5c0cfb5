"""Work that a handoff notices, from its block to the task that a person starts."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from os_sdlc import Client
from tests.support.landing import WORK

TWO = ["Drop the old exporter", "Test empty carts"]
LOOP = "nodes: {work: {edges: {done: complete, again: work}}}"


def block(*lines):
    return "\n".join(["Did it.", "```follow-ups", *lines, "```"])


def listed(project):
    return [each["task"] for each in project.ok("report")["follow_ups"]]


@pytest.mark.parametrize(
    "handoff",
    [
        block(*TWO),
        block("- Drop the old exporter", "", "* Test empty carts"),
        block("1. Drop the old exporter", "2) Test empty carts"),
        block("- [ ] Drop the old exporter", "- [x] Done already", "• Test empty carts"),
        block("## Later", "Left for later:", "- Drop the old", "  exporter", "+ Test empty carts"),
        block(*TWO, "drop the old exporter.", "None", "- N/A", "-"),
        block(*TWO).replace("\n", "\r\n"),
        block(*TWO).replace("\n", "\r"),
        block(*TWO).replace("```", "~~~"),
        block(*TWO).replace("```", "````"),
        block(*TWO).replace("\n", "\n\t  "),
        block(*TWO).replace("follow-ups", " Follow-Ups: "),
        block(*TWO).replace("follow-ups", "FOLLOWUPS"),
        block(*TWO).replace("follow-ups", "text follow ups"),
        f"{block(TWO[0])}\n```commit\nAdd it\n```\n{block(TWO[1])}",
        f"```follow-ups\n{TWO[0]}\n{TWO[1]}\n\nI forgot to close that.",
        f"````markdown\n{block('Only quoted')}\n````\n{block(*TWO)}",
        f"```markdown\n## Summary\n{block(*TWO)}\n\nverdict: done\n```",
        f"\n````\n{block(*TWO)}\n````\n\nverdict: done\n",
        f"It now reads:\n```markdown\n```python\nx = 1\n```\n{block(*TWO)}",
        f"A stray fence:\n```\n{block(*TWO)}",
        f"```follow-ups\n{TWO[0]}\n```follow-ups\n{TWO[1]}\n```",
    ],
)
def test_a_block_is_read_as_agents_type_it(project, handoff):
    project.stop(project.begin(), content=handoff)
    assert listed(project) == TWO


def test_a_line_that_says_that_there_are_none_is_not_one(project):
    none = ["None noticed.", "Nothing noticed.", "No follow-ups identified.", "Nothing to add"]
    none += ["None — everything was in scope.", "(none)", "**None** at this time.", "No follow-ups"]
    real = ["No tests cover the parser", "None is returned for an empty cart", "Note the work left"]
    real += ["None, but the README is stale", "Nothing checks the scope"]
    project.stop(project.begin(), content=block(*none, *real))
    assert listed(project) == real


def test_details_under_an_item_stay_with_it(project):
    project.stop(project.begin(), content=block("- Split cart.py", "  - tax", "-1 is accepted"))
    assert listed(project) == ["Split cart.py - tax", "-1 is accepted"]


def test_what_is_over_a_limit_points_to_the_handoff(project):
    project.stop(project.begin(), content=block("x" * 600, *(f"Mend {n}" for n in range(24))))
    found = listed(project)
    assert found[0] == "x" * 500 + "… (`os-sdlc handoff 1` has the rest)"
    assert found[19:] == [
        "Mend 18",
        "Do the last 5 of the follow-ups that `os-sdlc handoff 1` lists",
    ]


def test_any_handoff_counts_once_and_stays_listed(project, each_database):
    [step] = project.stop(project.begin(LOOP), "again", block(TWO[0]))["next"]
    project.stop(step["dispatch_id"], "error", block(*TWO))
    project.stop(step["dispatch_id"], "done", block("Said too late"))
    project.advance(days=9)
    assert listed(project) == [*TWO, "Said too late"]
    assert "os-sdlc start --follow-up 3" in project.run("report").out
    assert [
        row["implementation_id"] for row in project.ok("status", "--all")["implementations"]
    ] == [1]


def test_the_pasted_command_keeps_the_map_its_vars_and_the_base(shop, project):
    shop.git("branch", "release")
    flags = ("--set", "check=test -e 'a b'", "--base", "release", "--prepare", "true")
    project.start(WORK.replace("done: complete", "done: complete, again: work"), *flags)
    [step] = project.ok("gate", "--dispatch", project.steps(1)[0]["dispatch_id"])["next"]
    project.stop(step["dispatch_id"], content=block("- --help $(touch x) 'it'", "- Another"))
    first = project.ok("report")["follow_ups"][0]
    assert (first["implementation_id"], first["task"]) == (1, "--help $(touch x) 'it'")
    assert [project.paste(first["command"]).status for _ in range(2)] == [0, 0]
    assert listed(project) == ["Another"]
    started = project.history(2)
    assert (started["task"], started["map"], started["base"]) == (first["task"], "map", "release")
    [step] = project.ok("gate", "--dispatch", project.steps(2)[0]["dispatch_id"])["next"]
    assert "test -e 'a b'" in project.ok("brief", step["dispatch_id"])["brief"]
    assert project.error("implementation-status", 3)["code"] == "unknown_implementation"


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_of_several_at_once_one_starts_it(project, each_database, flags):
    project.stop(project.begin(LOOP, *flags), content=block("Only once"))
    together = Barrier(4, timeout=30)

    def press(_):
        together.wait()
        return Client().start(follow_up=1)

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(press, range(4)))
    assert sorted(each["created"] for each in replies) == [False, False, False, True]
    assert {each["implementation_id"] for each in replies} == {2}
    assert bool(replies[0]["branch"]) == bool(flags)


def test_a_person_can_reword_it_and_give_it_a_map_if_its_own_is_gone(project):
    project.stop(project.begin(), content=block("Vague"))
    (project.root.parent / "map.yaml").unlink()
    assert "--map" in project.error("start", "--follow-up", 1)["remedy"]
    assert project.error("start", "--follow-up", 2)["code"] == "unknown_follow_up"
    assert project.run("start", "--follow-up", 1, "--key", "k").status == 2
    assert listed(project) == ["Vague"]
    assert project.ok("start", "--follow-up", 1, "Precise", "--map", "bugfix")["map"] == "bugfix"
    assert (project.history(2)["task"], listed(project)) == ("Precise", [])


def test_a_child_that_does_the_whole_task_speaks_for_its_parents_map(project):
    project.write("../inner.yaml", LOOP)
    project.start("name: outer\nnodes: {build: {map: ./inner.yaml, edges: {pass: complete}}}")
    project.stop(project.steps()[-1]["dispatch_id"], content=block("More"))
    assert project.ok("start", "--follow-up", 1)["map"] == "outer"
