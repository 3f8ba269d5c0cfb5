"""What we offer holds no placeholder: each choice is one whole command, which works when pasted."""

import re

import pytest

from tests.support.maps import SIMPLE

SPACED = SIMPLE.replace("abandon", '"won\'t fix"').replace("again", "needs work")


@pytest.mark.parametrize(("index", "verdict"), [(0, "redo"), (1, "won't fix")])
def test_a_question_offers_each_answer(project, tmp_path, monkeypatch, index, verdict):
    monkeypatch.setenv("OS_SDLC_DB", "elsewhere.db")
    [step] = project.stop(project.begin(SPACED), "error")["next"]
    commands = project.rows()[0]["commands"]
    assert step["commands"] == commands
    texts = [step["instruction"], project.run("status").out]
    assert commands[0] in project.run("run", "--agent-command", "false").out
    assert all(command in text for command in commands for text in texts)
    monkeypatch.delenv("OS_SDLC_DB")
    assert project.paste(f"cd {tmp_path} && {commands[index]}").status == 0
    monkeypatch.setenv("OS_SDLC_DB", "elsewhere.db")
    assert project.ending(2) == verdict


@pytest.mark.parametrize("given", [["--verdict", "dnoe"], []])
@pytest.mark.parametrize(
    ("index", "ending"), [(0, "done"), (1, "needs work"), (2, "question"), (3, "agent_error")]
)
def test_a_refused_verdicts_remedy_settles_with_the_same_handoff(project, given, index, ending):
    error = project.error("subagent-stop", project.begin(SPACED), *given, stdin="It's $all here.\n")
    assert project.paste(error["remedy"].splitlines()[1:][index]).status == 0
    assert (project.ending(1), project.dispatch(1)["content"]) == (ending, "It's $all here.\n")


def test_the_remedy_never_hands_in_some_other_kept_text(project):
    project.begin()
    project.sql("UPDATE dispatches SET late_content = 'Earlier.', late_verdict = 'done'")
    remedy = project.error("subagent-stop", 1, "--content", "Newer.")["remedy"]
    command = remedy.splitlines()[1]
    project.write(command.split()[-1], "Newer.")
    assert project.paste(command).status == 0
    assert project.dispatch(1)["content"] == "Newer."


def test_the_reminder_offers_each_verdict(project, session):
    session.launch(project.begin("defaults: {remind: true}" + SPACED), "a1")
    reminder = session.stop("a1", stop_hook_active=False)["reason"]
    openings = re.findall(r"(?m)^(os-sdlc subagent-stop .*<<'(.*)')$", reminder)
    assert len(openings) == 4
    assert project.paste("{}\nDid it.\n{}".format(*openings[1])).status == 0
    assert project.ending(1) == "needs work"
    assert not re.search("VERDICT|COMMAND", reminder + project.run("brief", 2).out)


def test_a_mistaken_id_never_leads_to_another_tasks_settled_dispatch(project):
    check = project.begin("nodes: {check: {run: 'true', edges: {pass: complete}}}")
    assert "gate --dispatch 1" in project.error("brief", check)["remedy"]
    project.ok("gate", "--dispatch", check)
    project.stop(project.begin(), "error")
    for error in (project.error("brief", check), project.error("answer", check, "redo")):
        assert "task 1" in error["message"]
        assert "--dispatch" not in error["remedy"]
