"""The demo: a small repository, a script that plays every agent, and the story that is told."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from textwrap import fill

from os_sdlc.errors import Problem
from os_sdlc.hosts import identity
from os_sdlc.model.rows import Board

FILES = {
    "README.md": "# Shop\n",
    "shop.sh": "price() { echo 21; }\n",
    "check.sh": """\
. ./shop.sh
for test in test_*.sh; do . "./$test" || { echo "$test failed"; exit 1; }; done
""",
    "test_price.sh": '[ "$(price)" = 21 ]\n',
    **{f"{sign}.txt": f"Teh {sign}\n" for sign in ("door", "till", "window")},
}

BACKLOG = """\
- {key: slogan, task: Add a slogan, priority: 1}
- {key: cart, task: Add a cart}
- {key: receipt, task: Print a receipt, after: cart}
- {key: name, task: Name the shop}
"""

FIXES = """\
- {key: door, task: Fix the sign on the door}
- {key: till, task: Fix the sign on the till}
- {key: window, task: Fix the sign on the window}
"""

AGENT = """\
case "$OS_SDLC_NODE: $OS_SDLC_TASK" in
review:*) printf 'It does what the task asks.\\nverdict: pass\\n'; exit ;;
reproduce:*)
    sign=${OS_SDLC_TASK##* }
    echo "grep -q The $sign.txt" > "test_$sign.sh"
    printf 'The new test fails.\\nverdict: reproduced\\n'; exit ;;
fix:*)
    sign=${OS_SDLC_TASK##* }
    git add . && git commit --quiet --message 'wip'
    echo "The $sign" > "$sign.txt"
    git commit --quiet --all --message 'oops' ;;
resolve:*) echo '# The Corner Shop: always open' > README.md ;;
*slogan)
    grep -q 'Try again' || kill -9 $$
    echo '# Shop: always open' > README.md ;;
*cart)
    echo 'total() { echo $(($(price) * $1)); }' >> shop.sh
    echo '[ "$(total 2)" = 42 ]' > test_cart.sh ;;
*receipt)
    echo 'receipt() { echo "Total: $(total "$1")"; }' >> shop.sh
    echo '[ "$(receipt 2)" = "Total: 42" ]' > test_receipt.sh ;;
*shop) echo '# The Corner Shop' > README.md ;;
esac
printf 'Done.\\nverdict: done\\n'
"""

_OS_SDLC = (sys.executable, "-m", "os_sdlc")
_RUN = "run --agent-command 'sh ../agent.sh'"
_SOME_WAIT = 3  # the exit status of a run in which a task waits for a person
# Of a run's lines, those that say how a step ended.
_ENDINGS = r"(?<=^\d\d:\d\d:\d\d ).*?\) (FAILED )?\w+(?= after)"


class Stage:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.say = say
        self.repository = folder / "shop"
        # Nothing of the person's own may leak in: their ledger, settings, slots or host.
        outside = ("OS_SDLC_", "GIT_", *identity.variables())
        kept = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        own = {"TMPDIR": str(folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(folder))
        self._environment = kept | own | homes
        self.repository.mkdir()
        files = {**FILES, "../backlog.yaml": BACKLOG, "../fixes.yaml": FIXES, "../agent.sh": AGENT}
        for name, text in files.items():
            (self.repository / name).write_text(text, encoding="utf-8")
        for line in (
            "git init --quiet --initial-branch main",
            "git config user.name Demo",
            "git config user.email demo@example.invalid",
            "git add .",
            "git commit --quiet --message 'Open a shop'",
        ):
            self.output_of(line)

    def narrate(self, text: str) -> None:
        self.say(f"\n{fill(text, 80)}")

    def output_of(self, line: str, *, with_progress: bool = False) -> str:
        program, *arguments = shlex.split(line)
        done = subprocess.run(
            [*(_OS_SDLC if program == "os-sdlc" else [program]), *arguments],
            cwd=self.repository,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode not in (0, _SOME_WAIT):
            message = f"`{line}` failed in the demo: {(done.stderr or done.stdout).strip()}"
            raise Problem("demo_failed", message, "os-sdlc doctor")
        return done.stderr + done.stdout if with_progress else done.stdout

    def play(self, line: str, show: str = ".+") -> None:
        """Run a command, and show the parts of its output that match `show`."""
        self.say(f"\n  $ {line}")
        for each in self.output_of(line, with_progress=True).splitlines():
            if found := re.search(show, each):
                self.say(f"  {found[0]}")


def tell(say: Callable[[str], None]) -> Board:
    """Play the demo, and return the board that it ends on."""
    with tempfile.TemporaryDirectory(prefix="os-sdlc-demo-") as folder:
        stage = Stage(Path(folder), say)
        say("Scripted agents work in a temporary repository. The commands are real.")
        for scene in (_evening, _night, _morning, _batch, _main):
            scene(stage)
        board: Board = json.loads(stage.output_of("os-sdlc status --json"))
        return board


def _evening(stage: Stage) -> None:
    stage.narrate("1. In the evening, a backlog goes in. The receipt needs the cart.")
    stage.play("cat ../backlog.yaml")
    stage.play(
        "os-sdlc start --backlog ../backlog.yaml --map ship --set check='sh check.sh'", "^ +\\d.*"
    )


def _night(stage: Stage) -> None:
    stage.narrate(
        "2. Overnight, each task is built in a worktree of its own, checked, reviewed and "
        "landed. The first agent dies. That is never a success, and holds up no other task."
    )
    stage.play(f"os-sdlc {_RUN}", _ENDINGS)


def _morning(stage: Stage) -> None:
    stage.narrate("3. In the morning, one task needs a person.")
    stage.play("os-sdlc report")
    rows = json.loads(stage.output_of("os-sdlc status --json"))["implementations"]
    [question] = (row["dispatch_id"] for row in rows if row["question"])
    stage.play(f"os-sdlc answer {question} implement --note 'Try again.'", "^Dispatch.*")
    stage.narrate(
        "4. By now main has moved, and the work conflicts with it. An agent resolves that, "
        "the result is reviewed again, and it lands once it passes the check on the new main."
    )
    stage.play(f"os-sdlc {_RUN}", _ENDINGS)


def _batch(stage: Stage) -> None:
    stage.narrate(
        "5. Three fixes follow a map that leaves the landing to you. Their agents commit "
        "drafts named 'wip' and 'oops'. The three land as a batch, on one run of the check."
    )
    start = "os-sdlc start --backlog ../fixes.yaml --map bugfix --worktree"
    stage.play(f"{start} --set check='sh check.sh'", "^ +\\d.*")
    stage.play(f"os-sdlc {_RUN} --jobs 3", r"^This run.*|^ {1,3}\d+  .*")
    stage.play("os-sdlc land --all", r"checking .*|^Task \d.*")


def _main(stage: Stage) -> None:
    stage.narrate(
        "6. Each task is one commit, with no drafts and no merges. Main only ever moved to a "
        "commit that had passed the check in a clean checkout."
    )
    stage.play("git log --graph --format=%s")
    stage.play("head -1 README.md")
    stage.play("sh -c 'sh check.sh && echo green'")
