"""A backlog with a dependency lands on main, on each real host."""

import re
from pathlib import Path

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, launch, settle, shell

pytestmark = pytest.mark.host

BACKLOG = "- {key: b, task: Write second, after: a}\n- {key: a, task: Write first}\n"


@pytest.fixture(autouse=True)
def backlog(project):
    project.write("Makefile", "test:\n\t@echo checked in $(CURDIR)\n\ttest -e first\n")
    project.write(".gitignore", ".claude/\n.codex/\n.agents/\n")
    project.commit()
    project.ok("start", "--backlog", project.write("../tasks.yaml", BACKLOG), "--map", "ship")


def work(host, id, brief):
    assert "make test" in brief
    file = "/".join(re.search(r"(?s)Work in: (\S+).*?<task-text>\nWrite (\w+)", brief).groups())
    if re.search(r"# Dispatch \d+: review", brief):
        command = re.search(r"os-sdlc diff \d+", brief)[0]
        assert "+written" in (yield shell(host, command))
    elif host == "claude":
        yield Call("Write", {"file_path": file, "content": "written\n"})
    else:
        yield shell(host, f"echo written > {file}")
    yield from settle(host, id, brief)
    yield Say("Finished.")


def assert_both_landed(project):
    """Each passed a `verify` node in a clean checkout, and the queue made it one commit."""
    for id in (1, 2):
        ended = project.history(id)["dispatches"]
        [verified, landed] = [each for each in ended if each["kind"] in ("verify", "land")]
        assert (verified["verdict"], landed["verdict"]) == ("pass", "pass")
        checkout = Path(re.search("checked in (.*)", verified["content"])[1])
        assert not checkout.is_relative_to(project.root)
        assert checkout.is_relative_to(project.root.parent)  # and so not in the real cache
    commits = project.git("log", "--format=%s, %(trailers:separator=%x2C)", "-3").splitlines()
    assert commits == ["Write second, Task: b", "Write first, Task: a", "More,"]
    assert [(project.root / name).read_text() for name in ("first", "second")] == ["written\n"] * 2


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_under_the_runner(project, stage, host):
    edits = ["--", "--permission-mode", "acceptEdits"] if host == "claude" else []
    result = stage.run(casting(None, work), "os-sdlc", "run", "--host", host, *edits)
    assert result.status == 0, result.out
    assert_both_landed(project)


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_under_an_orchestrator(project, stage, host):
    def orchestrator(host, prompt):
        begun = set()
        for _ in range(40):
            heard = yield shell(host, "os-sdlc next-step --wait --timeout 20")
            step = re.search(
                r"dispatch (\d+) \(.*\): (dispatch|run_gate)\n(?:Start a (\S+))?", heard
            )
            if not step and "await_" not in heard:
                break
            assert "await_human" not in heard, heard
            if step and step[2] == "run_gate":
                yield shell(host, f"os-sdlc gate --dispatch {step[1]}")
            elif step and step[1] not in begun:
                begun.add(step[1])
                yield launch(host, step[1], step[3])

    def agent(host, id, prompt):
        yield from work(host, id, (yield shell(host, f"os-sdlc subagent-start {id}")))

    project.ok("setup", host)
    # Codex's sandbox can't write the git folder, as preparing and landing must.
    grants = {
        "claude": ["--allowedTools", "Write"],
        "codex": ["--add-dir", project.root / ".git"],
    }
    stage.session(host, casting(orchestrator, agent), "Orchestrate.", *grants[host])
    assert_both_landed(project)
