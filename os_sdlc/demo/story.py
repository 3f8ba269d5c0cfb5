"""What happens in the demo, and what is said of it."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from textwrap import fill, indent

from os_sdlc.errors import Problem
from os_sdlc.hosts import identity
from os_sdlc.model.rows import Board
from os_sdlc.system.git import git

_FILES = {
    "check.sh": "grep -qx 'total=42' report.txt || { echo 'expected total=42'; exit 1; }\n",
    # It gets the sum wrong, until its brief holds the output of the failed check.
    "agent.sh": """\
if grep -q 'expected total=42'; then total=42; else total=41; fi
echo "total=$total" > report.txt
printf 'Wrote total=%s.\\nverdict: done\\n' "$total"
""",
    ".os-sdlc/maps/simple.yaml": """\
nodes:
  write: {agent: programmer, edges: {done: complete}}
""",
    ".os-sdlc/maps/hasty.yaml": """\
nodes:
  write: {agent: programmer, deadline_minutes: 0.04, edges: {done: complete, error: triage}}
  triage: {ask: "The agent failed. What now?", edges: {redo: write, abandon: failed}}
""",
    ".os-sdlc/maps/checked.yaml": """\
nodes:
  write: {agent: programmer, edges: {done: check}}
  check: {run: sh check.sh, edges: {pass: complete, fail: write}}
""",
}


class Stage:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.say = say
        self.repository = folder / "shop"
        # Nothing of the person's own may leak in: their ledger, notifications, slots or host.
        outside = ("OS_SDLC_", "GIT_", *identity.variables())
        kept = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        self._environment = {**kept, "TMPDIR": str(folder)}
        for name, text in _FILES.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text, encoding="utf-8")
        git(str(self.repository), "init", "--quiet")

    def narrate(self, text: str) -> None:
        self.say(f"\n{fill(text, 80)}")

    def output_of(self, line: str) -> str:
        done = subprocess.run(
            [sys.executable, "-m", "os_sdlc", *shlex.split(line)],
            cwd=self.repository,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            message = f"`os-sdlc {line}` failed in the demo: {done.stderr.strip()}"
            raise Problem("demo_failed", message, "os-sdlc doctor")
        return done.stdout

    def play(self, who: str, line: str, show: str | None = None) -> None:
        """Run a command, and show the parts of its output that match `show`."""
        self.say(f"  {who + ' $':>14} os-sdlc {line}")
        for each in self.output_of(line).splitlines():
            if show and (found := re.search(show, each)):
                self.say(indent(fill(found[0], 63), " " * 17))


def tell(say: Callable[[str], None]) -> Board:
    """Play the demo, and return the board that it ends on."""
    with tempfile.TemporaryDirectory(prefix="os-sdlc-demo-") as folder:
        stage = Stage(Path(folder), say)
        say("Scripted agents play four tasks in a temporary repository. The commands are real.")
        for scene in (_success, _silence, _vanishing, _repair):
            scene(stage)
        stage.narrate("Every dispatch ended once, and each failure is in plain sight.")
        stage.play("person", "status")
        say(f"\n{stage.output_of('status').rstrip()}")
        board: Board = json.loads(stage.output_of("status --json"))
        return board


def _begin(stage: Stage, number: int, task: str, map: str) -> None:
    stage.play("person", f"start '{task}' --map {map}")
    stage.play("orchestrator", f"next-step {number}", show="^Start a.*")
    stage.play("agent", f"subagent-start {number}")


def _success(stage: Stage) -> None:
    stage.narrate("1. All goes well: the agent settles with a verdict and a handoff.")
    _begin(stage, 1, "Add CSV export", "simple")
    stage.play("agent", "subagent-stop 1 --verdict done --content 'Added it.'", show="^Dispatch.*")


def _silence(stage: Stage) -> None:
    stage.narrate("2. An agent stops with nothing to show. That is never a success.")
    _begin(stage, 2, "Speed up search", "simple")
    stage.play("agent", "subagent-stop 2 --verdict done --content ''", show="^Dispatch.*")


def _vanishing(stage: Stage) -> None:
    stage.narrate("3. An agent vanishes. There is no daemon: whoever looks next notices.")
    _begin(stage, 3, "Fix the login form", "hasty")
    stage.play("orchestrator", "next-step 3 --wait", show=r"Dispatch 3 .*?\.")
    stage.narrate("   It comes back too late. Its work is kept, and the outcome stands.")
    stage.play("agent", "subagent-stop 3 --verdict done --content 'Fixed.'", show="^This.*")


def _repair(stage: Stage) -> None:
    stage.narrate("4. With no orchestrator: a check fails, the agent repairs it, and it passes.")
    stage.play("person", "start 'Total the report' --map checked")
    stage.play(
        "person", "run 4 --agent-command 'sh agent.sh'", show=r"\w+ \(dispatch \d+\) \w+(?= after)"
    )
