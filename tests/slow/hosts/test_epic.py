"""The bundled `epic` map, with each real host as its orchestrator."""

import re

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, launch, shell
from tests.support.epics import Epic

pytestmark = pytest.mark.host


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_eight_children_with_dependencies_and_a_conflict_complete(project, stage, host):
    def orchestrator(host, prompt):
        begun = set()
        for _ in range(300):
            heard = yield shell(host, "os-sdlc next-step 1 --wait --timeout 20")
            if re.search("Task 1: complete|: await_human", heard):
                break
            steps = re.findall(
                r"dispatch (\d+) \(.*\): (dispatch|run_gate)\n(?:Start a (\S+))?", heard
            )
            for id, action, agent in steps:
                if action == "run_gate":
                    yield shell(host, f"os-sdlc gate --dispatch {id}")
                elif id not in begun:
                    begun.add(id)
                    yield launch(host, id, agent)

    def agent(host, id, prompt):
        brief = yield shell(host, f"os-sdlc subagent-start {id}")
        patterns = (r"Work in: (.*)", r"# Dispatch \d+: (\w+)", r"<task-text>\nWrite (\w+)")
        directory, node, name = (re.search(each, brief)[1] for each in patterns)
        said = yield shell(host, f"sh -c 'cd {directory} && sh {epic.script} {node} {name}'")
        yield Say(re.search(r"(?s)(The plan|Did it).*verdict: \w+", said)[0])

    epic = Epic(project)
    project.ok("setup", host)
    # Codex's sandbox can't write the git folder, as preparing and landing must.
    grants = {
        "claude": ["--allowedTools", "Bash(sh:*)"],
        "codex": ["--add-dir", project.root / ".git"],
    }
    stage.session(host, casting(orchestrator, agent), "Orchestrate.", *grants[host])
    epic.approve()
    stage.session(host, casting(orchestrator, agent), "Go on.", *grants[host])
    epic.assert_whole()
