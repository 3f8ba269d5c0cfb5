"""No agent approves its own work."""

import pytest

from os_sdlc.cli.declaring import command_named
from os_sdlc.hosts import hook_format
from tests.support.commands import DONE, held
from tests.support.maps import SIMPLE
from tests.support.programs import eventually
from tests.support.session import denial

REVIEWED = """
nodes:
  work: {edges: {done: review}}
  review: {edges: {pass: check}}
  check: {run: 'true', edges: {pass: approve}}
  approve: {ask: Merge it, edges: {merge: complete}}
"""
ASKS = "nodes: {approve: {ask: Merge it, edges: {merge: complete}}}"
THEN_ASKS = ASKS.replace("{approve", "{work: {edges: {done: approve}}, approve")
OVERREACH = [
    *("answer 2 merge", "resume 1 --at work", "extend 2 5", "cancel 1", "release 1"),
    *("run --agent-command true", "run 1 --agent-command true", "run --dispatch 2"),
    "gate --dispatch 2",
]
THREAD = "0193aaaa-0000-7000-8000-000000000001"


def source_of_answer(project, id):
    return project.history(id)["dispatches"][-1]["settled_by"]


@pytest.mark.parametrize("command", ["subagent-start 2", "subagent-stop 2 --content Lovely."])
def test_the_runners_implementer_cant_do_its_own_review(project, each_database, command):
    project.start(REVIEWED)
    agent = f"""
        if [ $OS_SDLC_NODE = review ]; then printf 'Reviewed.\\nverdict: pass'; exit; fi
        os-sdlc subagent-stop 1 --content Built. && os-sdlc next-step
        os-sdlc {command} --json > refusal
    """
    project.run("run", "--agent-command", agent)
    assert '"own_work"' in (project.root / "refusal").read_text()
    review = project.dispatch(2)
    assert (review["content"], review["late_content"]) == ("Reviewed.", None)
    kept = [each["content"] for each in project.history()["events"] if each["content"]]
    assert kept == (["Lovely."] if "Lovely" in command else [])


def test_the_runners_agent_is_refused_a_persons_commands_on_its_own_task(project):
    project.start(THEN_ASKS)
    attempts = "\n".join(f"os-sdlc {each} --json >> refusals" for each in OVERREACH)
    project.run("run", "--agent-command", f"os-sdlc subagent-stop 1 --content x\n{attempts}")
    assert (project.root / "refusals").read_text().count('"own_work"') == len(OVERREACH)
    assert project.history()["action"] == "await_human"


def test_what_the_runners_agent_does_elsewhere_is_logged_as_an_agents(project):
    project.start(ASKS)
    project.start()
    project.run("run", 2, "--agent-command", f"os-sdlc answer 1 merge; os-sdlc start More; {DONE}")
    assert source_of_answer(project, 1) == project.history(3)["events"][0]["source"] == "agent"


def test_an_agent_is_a_person_to_another_ledger_with_the_same_ids(project):
    project.start()
    map = project.write("../inner.yaml", THEN_ASKS)
    inner = f"""
        export OS_SDLC_DB=$HOME/inner.db; os-sdlc start Inner --map {map}
        os-sdlc run --agent-command "{DONE}"; os-sdlc answer 2 merge && {DONE}
    """
    assert project.run("run", "--agent-command", inner).status == 0


def test_a_maps_own_command_may_answer(project):
    project.start(ASKS)
    project.start("nodes: {a: {run: os-sdlc answer 1 merge, edges: {pass: complete}}}")
    assert project.run("run", 2, "--agent-command", "true").status == 0


def test_a_notification_is_the_persons_and_outlives_the_agent_that_caused_it(project, monkeypatch):
    project.start(THEN_ASKS)
    monkeypatch.setenv("OS_SDLC_NOTIFY", f"{held('notice')}; os-sdlc answer 2 merge")
    project.run("run", "--agent-command", "os-sdlc subagent-stop 1 --content x")
    project.write("notice.go", "")
    assert eventually(lambda: source_of_answer(project, 1)) == "person"


def test_a_codex_subagent_is_known_by_its_thread(project, monkeypatch):
    project.begin(THEN_ASKS)
    monkeypatch.setenv("CODEX_SESSION_ID", "the-orchestrator")
    monkeypatch.setenv("CODEX_THREAD_ID", THREAD)
    project.ok("subagent-start", 1)
    project.stop(1)
    assert {project.error(*each.split())["code"] for each in OVERREACH} == {"own_work"}
    monkeypatch.setenv("CODEX_THREAD_ID", "the-orchestrator")
    project.ok("answer", 2, "merge")
    assert source_of_answer(project, 1) == "person"


def test_a_persons_own_session_is_theirs_again_after_a_step(project, monkeypatch):
    project.begin(THEN_ASKS)
    for name in ("CODEX_SESSION_ID", "CODEX_THREAD_ID"):
        monkeypatch.setenv(name, THREAD)
    project.ok("subagent-start", 1)
    assert project.error("extend", 1, 5)["code"] == "own_work"
    project.stop(1)
    assert project.ok("answer", 2, "merge")["accepted"]


def test_hooks_know_each_flag_of_the_commands_whose_ids_they_read():
    names = (*hook_format._ON_A_DISPATCH, *hook_format._ON_TASKS, "tell", "start", "gate")
    parameters = [each for name in names for each in command_named(name).parameters]
    flags = {each.written for each in parameters if each.is_option and not each.metavar}
    assert flags <= set(hook_format._FLAGS)


@pytest.mark.parametrize(
    "command", [*OVERREACH, "answer --note 9 2 merge", "resume 7 1", "gate -- os-sdlc land 1"]
)
def test_a_claude_code_subagent_is_refused_by_its_hook(project, session, command):
    session.launch(project.begin(THEN_ASKS), "a1")
    project.stop(1)
    assert "may not run" in denial(session.bash("a1", f"cd . && os-sdlc {command}"))
    assert session.bash("", f"os-sdlc {command}") is None


def test_a_subagent_cant_launch_its_own_reviewer(project, session):
    session.launch(project.begin(REVIEWED), "a1")
    project.stop(1)
    assert "same task" in denial(session.agent_tool("PreToolUse", 2, "t2", agent_id="a1"))


@pytest.mark.parametrize(("caller", "source"), [("a1", "agent"), ("", "person")])
def test_a_claude_code_subagents_answer_elsewhere_is_logged_as_an_agents(
    project, session, monkeypatch, caller, source
):
    project.start(ASKS)
    session.launch(project.begin(SIMPLE), "a1")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session.id)
    assert session.bash("a1", "os-sdlc answer 1 merge") is None  # it may never be approved
    assert session.bash(caller, "os-sdlc answer 1 merge") is None
    project.ok("answer", 1, "merge")
    assert source_of_answer(project, 1) == source


@pytest.mark.parametrize(("verdict", "warned"), [("merge", False), ("reject", True)])
def test_an_answer_that_differs_from_the_one_taken_gets_a_warning(project, verdict, warned):
    project.start(ASKS.replace("complete}", "complete, reject: failed}"))
    project.ok("answer", 1, "merge")
    result = project.run("answer", 1, verdict, "--json")
    assert (result.status, result.json["verdict"]) == (0, "merge")
    assert ("was not taken" in result.err) == warned
