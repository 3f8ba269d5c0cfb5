"""What holds for an agent under the runner, on every host."""

import os
import shlex
import signal

import pytest

from os_sdlc.hosts import ANY_AGENT, BUILT_IN
from tests.slow.hosts import plug_ins
from tests.slow.hosts.model import Fail, Say
from tests.slow.hosts.parts import OVER_ACP, casting, shell
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish

HOSTS = ("claude", "codex", *OVER_ACP)
ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
HANG = "sh -c 'echo $$ > tool.pid; exec sleep 999'"
UNSETTLED = "stopped_without_settlement"
# Where that is not the name in its request. With a provider of its own, Copilot names none.
REPORTED_MODELS = {
    "opencode": "scripted/one",
    "gemini": "gemini-2.5-pro",
    "qwen": "one(openai)",
    "copilot": None,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return plug_ins.install(tmp_path_factory.mktemp("plug-in"), plug_ins.MINIMAL, plug_ins.DECLARED)


@pytest.fixture(
    params=[*(pytest.param(name, marks=pytest.mark.host) for name in HOSTS), "command", "plug-in"]
)
def run(request, project, tmp_path):
    """Starts a runner whose agent says `words`, and then runs `command`, and then may break."""

    def on_a_real_host(words, command=None, breaks=False):
        def agent(host, id, brief):
            yield shell(host, command)._replace(remark=words) if command else Say(words)
            while True:
                yield Fail(400) if breaks else Say(words)

        line = ["os-sdlc", "run", "--host", request.param, "--allow-all"]
        return request.getfixturevalue("stage").spawn(casting(None, agent), *line)

    def on_a_script(words, command=":", breaks=False):
        ending = "echo 'error 400' >&2; exit 1" if breaks else "exit 0"
        script = f"printf %s {shlex.quote(words)}; {command} >&2; {ending}"
        if request.param == "command":
            return project.spawn("run", "--agent-command", script)
        plug_ins.write_parrot(tmp_path / "bin", script)
        path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
        env = {"PATH": path, "PYTHONPATH": request.getfixturevalue("site")}
        return project.spawn("run", "--host", "parrot", env=env)

    project.start(ONE_STEP)
    return on_a_real_host if request.param in HOSTS else on_a_script


def test_every_built_in_host_is_tried():
    assert {*HOSTS, ANY_AGENT} == BUILT_IN.keys()  # that one is tried in test_acp_client.py


def test_an_agent_settles_by_the_command(project, run):
    result = finish(run("Bye.", "os-sdlc subagent-stop 1 --verdict done --content 'Did it.'"))
    dispatch = project.dispatch(1)
    assert (result.status, dispatch["settled_by"], dispatch["content"]) == (0, "agent", "Did it.")


def test_an_agent_settles_by_a_verdict_line_and_its_model_is_recorded(project, run, request):
    result = finish(run("Did it.\nverdict: done"))
    dispatch = project.dispatch(1)
    assert (result.status, dispatch["verdict"], dispatch["content"]) == (0, "done", "Did it.")
    if dispatch["host"] in HOSTS:
        asked_for = request.getfixturevalue("stage").model.requests[-1].get("model")
        assert dispatch["model"] == REPORTED_MODELS.get(dispatch["host"], asked_for)


def failure(project, runner):
    """Why the dispatch failed, once the runner has said so and the last words are kept."""
    result, dispatch = finish(runner), project.dispatch(1)
    assert (result.status, "failed" in result.out) == (1, True), result
    assert dispatch["late_content"] == "I did half."
    return dispatch["reason"]


def test_a_silent_end_fails_loudly(project, run):
    assert failure(project, run("I did half.")) == UNSETTLED


def test_an_error_fails_loudly(project, run):
    assert failure(project, run("I did half.", "true", breaks=True)) == UNSETTLED
    assert "400" in project.dispatch(1)["detail"]


def test_a_hang_fails_loudly_at_the_deadline(project, run):
    runner = run("I did half.", HANG)
    tool = pid_in(project.root / "tool.pid")
    project.expire(1)
    assert failure(project, runner) == "deadline_exceeded"
    assert_is_gone_and_was_not_free(project, tool)


@pytest.mark.parametrize("how", ["cancel", signal.SIGINT, signal.SIGKILL])
def test_stopping_the_work_leaves_no_process(project, run, how):
    runner = run("I did half.", HANG)
    tool = pid_in(project.root / "tool.pid")
    project.ok("cancel", 1) if how == "cancel" else runner.send_signal(how)
    finish(runner)
    eventually(lambda: project.ending(1) == ("cancelled" if how == "cancel" else UNSETTLED))
    assert_is_gone_and_was_not_free(project, tool)


def assert_is_gone_and_was_not_free(project, tool):
    eventually(lambda: not is_running(tool))
    dispatch = project.dispatch(1)
    assert dispatch["cost_usd"] != 0
    assert (dispatch["input_tokens"], dispatch["output_tokens"]) in [(None, None), (100, 20)]
