"""The four real agents that we drive over ACP. Each takes seconds to start, so a test does much."""

import json
import re
import time
from datetime import datetime
from pathlib import Path

import pytest

from os_sdlc import Client
from tests.slow.hosts.model import Say, text_of
from tests.slow.hosts.parts import OVER_ACP, casting, settle, shell, write
from tests.slow.hosts.refusals import RetryAfter
from tests.slow.hosts.stage import OPENCODE_SETTINGS
from tests.support.clocks import WallClock
from tests.support.programs import eventually
from tests.support.project import finish

pytestmark = pytest.mark.host
MODELS = {"opencode": "scripted/two", "gemini": "gemini-2.5-flash", "qwen": "two(openai)"}


def one_step(keys=""):
    return f"nodes: {{work: {{edges: {{done: complete}}, {keys}}}}}"


def run(stage, agent, host, *flags):
    return stage.run(casting(None, agent), "os-sdlc", "run", "--host", host, *flags)


@pytest.mark.parametrize("host", OVER_ACP)
def test_what_is_allowed_runs_and_after_the_rest_the_agent_goes_on(project, stage, host):
    project.write("Makefile", "test:\n\t@echo ran >> ran; echo 3 passed\n")
    (project.root / "out").symlink_to(outside := project.root.parent / "outside")
    outside.mkdir()
    project.commit()
    model = MODELS.get(host, "another")
    project.start(one_step(f"agent: programmer, model: '{model}'"), "--worktree")
    work = Path(project.history()["directory"])

    def agent(host, id, brief):
        assert "`make test`" in brief
        assert "3 passed" in (yield shell(host, "make test"))
        yield shell(host, "make test; touch sneaked")
        yield shell(host, "make test > sneaked")
        yield write(host, work / "out/by-a-link", "x")
        yield write(host, f"{work}/../by-dots", "x")
        yield write(host, work / ".gemini/settings.json", "{}")
        Client(directory=project.root).tell(1, "Use the csv module.")
        if "Use the csv module." not in (yield write(host, work / "too-soon", "x")):
            assert "Use the csv module." in text_of(stage.model.requests[-1].get("messages"))
        yield write(host, work / "export.py", "csv")
        assert "3 passed" in (yield shell(host, "os-sdlc gate -- make test"))
        yield from settle(host, id, brief)
        yield Say("Finished.")

    result = run(stage, agent, host, "--allow", "make test")
    logs = project.run("logs", 1).out
    assert result.status == 0, logs
    assert project.git("status", "--porcelain", cwd=work).split() == [
        "??",
        "export.py",
        "??",
        "ran",
    ]
    assert (work / "ran").read_text() == "ran\n" * 2
    assert [*outside.iterdir(), *work.parent.glob("by-dots")] == []
    assert re.search(r"\$ make test; touch sneaked\n.*refused this: no --allow names touch", logs)
    assert all(words in logs for words in ("3 passed", "edit export.py", "Finished."))
    assert "delivered" in [each["kind"] for each in project.history()["events"]]
    dispatch = project.dispatch(1)
    assert dispatch["session_id"] in dispatch["open_command"]
    if host != "gemini":  # its model is in the address
        assert stage.model.requests[-1]["model"] == ("another" if host == "copilot" else "two")


def test_one_map_runs_on_four_hosts_at_once_and_its_reviewers_change_nothing(project, stage):
    branches = ", ".join(f"{host}: {{host: {host}, agent: reviewer}}" for host in OVER_ACP)
    map = f"nodes: {{review: {{parallel: {{{branches}}}, edges: {{pass: complete}}}}}}"
    project.start(map, "--worktree")
    work, begun = Path(project.history()["directory"]), set()

    def agent(host, id, brief):
        begun.add(host)
        eventually(lambda: len(begun) == len(OVER_ACP), 90)
        assert "You edit nothing" in brief
        yield write(host, work / host, "x")
        handoff = re.search(r"write it to (\S+)", brief)[1]
        yield write(host, handoff, f"Fine by {host}.")
        yield shell(host, f"os-sdlc subagent-stop {id} --verdict pass --file {handoff}")
        yield Say("Finished.")

    result = stage.run(casting(None, agent), "os-sdlc", "run")
    assert result.status == 0, project.run("logs", 1).out
    found = {each["host"]: each["content"].strip() for each in project.history()["dispatches"]}
    assert found == {host: f"Fine by {host}." for host in OVER_ACP}
    assert project.git("status", "--porcelain", cwd=work) == ""
    for each in project.history()["dispatches"]:  # four replies, of 100 tokens in and 20 out
        used = (each["cost_usd"], each["input_tokens"], each["output_tokens"])
        priced = (pytest.approx(0.0024), None, None)
        assert used == (priced if each["host"] == "opencode" else (None, 400, 80))


def test_what_a_person_denies_in_opencode_stays_denied(project, stage):
    path = Path.home() / OPENCODE_SETTINGS
    rules = {"permission": {"bash": {"touch denied": "deny"}, "edit": {"*.sql": "ask"}}}
    path.write_text(json.dumps(json.loads(path.read_text()) | rules))
    project.start(one_step())

    def agent(host, id, brief):
        yield shell(host, "touch denied")
        yield write(host, project.root / "asked.sql", "x")
        yield shell(host, "touch allowed")
        yield Say("Did it.\nverdict: done")

    assert run(stage, agent, "opencode", "--allow-all").status == 0
    assert project.git("status", "--porcelain") == "?? allowed"


def test_opencodes_own_planning_agent_still_cant_edit(project, stage):
    project.start(one_step("agent: plan"))

    def agent(host, id, brief):
        yield write(host, project.root / "planned", "x")
        yield Say("Did it.\nverdict: done")

    assert run(stage, agent, "opencode").status == 0
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("host", ["gemini", "copilot"])  # the others wait by themselves, silently
def test_a_limit_is_waited_out_in_the_same_session(project, stage, host, tmp_path):
    project.start(one_step("deadline_minutes: 600"))

    def agent(host, id, brief):
        yield shell(host, f"os-sdlc brief {id}")._replace(remark="Before the limit.")
        while "A usage limit interrupted you" not in (yield RetryAfter(3600)):
            pass
        assert "Before the limit." in json.dumps(stage.model.requests[-1])
        yield Say("Did it.\nverdict: done")

    clock = WallClock(tmp_path, 0)
    stage.environment |= clock.environment
    runner = stage.spawn(casting(None, agent), "os-sdlc", "run", "--host", host, "--wait-for-limit")
    resumes_at = eventually(lambda: project.rows()[0]["resumes_at"] or runner.poll(), 90)
    waits = datetime.fromisoformat(resumes_at).timestamp() - time.time()
    assert abs(waits - (3600 if host == "gemini" else 900)) < 300
    clock.set(2)
    assert (finish(runner).status, stage.model.errors) == (0, [])
    assert [each["content"] for each in project.history()["dispatches"]] == ["Did it."]


def test_doctor_opens_a_session_with_each_and_names_a_lost_login(project, stage):
    del stage.environment["GEMINI_API_KEY"]
    findings = stage.run(None, "os-sdlc", "doctor", "--json").json["findings"]
    said = {each["check"]: each["message"] for each in findings if each["check"] in OVER_ACP}
    assert {host: words.partition(" ")[2] for host, words in said.items()} == {
        **dict.fromkeys(OVER_ACP, "opens a session"),
        "gemini": "is not logged in",
    }
    assert stage.model.requests == []
