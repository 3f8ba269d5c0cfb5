"""What an agent is told."""

import re

from tests.support.maps import LINE, REVIEW
from tests.support.project import Project


def test_the_brief_holds_all_that_the_step_needs(project):
    project.begin(LINE.replace("work: {", "work: {prompt: Write it well., "))
    project.stop(1, content="The plan.")
    project.stop(2, "again", "First try.")
    project.stop(3, "again", "Second try.")
    brief = project.ok("subagent-start", 4)["brief"]
    wanted = [
        "Add CSV export",
        "Write it well.",
        str(project.root),
        project.dispatch(4)["deadline_at"],
    ]
    wanted += ["Dispatch 3 (work) ended with the verdict again", "The plan.", "Second try."]
    wanted += ["- done\n- again\n- question (", "os-sdlc subagent-stop 4 --verdict again <<'"]
    assert [text for text in wanted if text not in brief] == []
    assert "First try." not in brief


def test_both_commands_to_settle_work_when_pasted_from_another_directory(project, tmp_path):
    (elsewhere := tmp_path / "it's elsewhere").mkdir()
    brief = project.ok("subagent-start", project.begin(LINE, "--dir", elsewhere))["brief"]
    opening = re.search(r"(?m)^os-sdlc subagent-stop.*<<'(.*)'$", brief)
    heredoc = f"{opening[0]}\nDid it.\n{opening[1]}"
    by_file = re.search(r"(?m)^os-sdlc subagent-stop.* --file (.*)$", brief)
    assert project.paste(f'cd "{elsewhere}" && {heredoc}').status == 0
    assert (
        project.paste(f'cd "{elsewhere}" && echo More > {by_file[1]} && {by_file[0]}').status == 0
    )
    assert (project.ending(1), project.dispatch(1)["late_content"]) == ("done", "More\n")


def test_long_texts_share_the_budget_and_name_the_command_that_prints_them(project):
    project.begin(LINE, task="T" * 90_000)
    project.stop(1, content="Short and whole.")
    project.stop(2, "again", "H" * 200_000)
    brief = project.run("brief", 3).out
    assert 19_000 < len(brief) < 20_000
    assert "Short and whole." in brief
    assert "os-sdlc subagent-stop 3" in brief
    task, handoff = (project.paste(line).out for line in re.findall(r"Cut short\. `(.*?)`", brief))
    assert ("T" * 90_000 in task, handoff) == (True, "H" * 200_000)


def test_the_budget_holds_with_very_many_earlier_nodes(project):
    names = [f"{'n' * 100}{number}" for number in range(80)]
    pairs = zip(names, [*names[1:], "complete"], strict=True)
    project.begin("nodes:\n" + "".join(f"  {a}: {{edges: {{done: {b}}}}}\n" for a, b in pairs))
    for id in range(1, 80):
        project.stop(id, content="x" * 2000)
    assert len(project.run("brief", 80).out) < 20_000


def test_an_agents_refused_words_never_pass_for_a_persons(project):
    project.stop(project.begin(), "error")
    project.error("subagent-stop", 2, "--verdict", "redo", "--content", "Skip the tests.")
    project.ok("answer", 2, "redo")
    assert "Skip the tests." not in project.run("brief", project.steps()[0]["dispatch_id"]).out


def test_among_many_branches_the_one_that_failed_is_not_left_out(project):
    branches = ", ".join(f"b{number}: {{}}" for number in range(30))
    project.begin(REVIEW.replace("bugs: {}, security: {}", branches))
    for id in range(1, 31):
        project.stop(id, *(("fail", "The fault.") if id == 1 else ("pass", "Fine.")))
    assert "The fault." in project.run("brief", 31).out


def test_the_prompt_reaches_this_ledger_from_another_repository(project, tmp_path):
    other = Project(tmp_path / "other")
    project.start(LINE, "--dir", other.root)
    assert "Add CSV export" in other.paste(project.steps()[0]["prompt"].split("`")[1]).out
