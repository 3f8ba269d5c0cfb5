"""An agent asks a question and leaves a follow-up, on every real host."""

import re

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import OVER_ACP, casting, shell

pytestmark = pytest.mark.host

TWO_WAYS = """
nodes:
  review:
    parallel: {by_command: {prompt: Run a command.}, by_line: {prompt: Run nothing.}}
    edges: {pass: complete}
"""


def handoff(name):
    return f"Which {name}?\n\n```follow-ups\n- Document the {name}\n```"


@pytest.mark.parametrize("host", ["claude", "codex", *OVER_ACP])
def test_by_the_briefs_command_and_by_a_verdict_line(project, stage, host):
    def agent(host, id, brief):
        assert "marked `follow-ups`" in brief
        if "Run a command." in brief:
            opening = re.search(r"(?m)^os-sdlc subagent-stop .* question <<'([^']+)'$", brief)
            reply = yield shell(host, f"{opening[0]}\n{handoff('currency')}\n{opening[1]}")
            assert "ended with the verdict question" in reply, reply
            yield Say("Asked.")
        yield Say(f"{handoff('tax')}\n\nverdict: question")

    project.start(TWO_WAYS)
    result = stage.run(casting(None, agent), "os-sdlc", "run", "--host", host)
    assert result.status == 3, result
    report = project.ok("report")
    [row] = report["needs_you"]
    assert re.findall(r"Which (\w+)\?", row["question"]) == ["currency", "tax"]
    assert [project.dispatch(id)["settled_by"] for id in (1, 2)] == ["agent", "runner"]
    listed = sorted(each["task"] for each in report["follow_ups"])
    assert listed == ["Document the currency", "Document the tax"]
