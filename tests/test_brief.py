"""What an agent is told."""

import re

from tests.test_recovery import LINE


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
    wanted += ["- done\n- again\n- error", "os-sdlc subagent-stop 4 --verdict VERDICT <<'EOF'"]
    assert [text for text in wanted if text not in brief] == []
    assert "First try." not in brief


def test_both_commands_to_settle_work_when_pasted_from_another_directory(project, tmp_path):
    (elsewhere := tmp_path / "it's elsewhere").mkdir()
    brief = project.ok("subagent-start", project.begin(LINE, "--dir", elsewhere))["brief"]
    heredoc = re.search(r"(?ms)^os-sdlc subagent-stop.*?^EOF$", brief)[0]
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
