"""Where processes are run and timed: a temporary folder, with a clean environment.

A trial is a function that does one checked piece of work, and returns what it cost.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).with_name("programs")
PATIENCE_SECONDS = 60


class Done(NamedTuple):
    out: str
    cost: float  # seconds; MiB while the lab is weighing

    @property
    def json(self):
        return json.loads(self.out)


def expect(condition, evidence):
    """An error is often quicker than the work, so no result counts unchecked."""
    if not condition:
        raise RuntimeError(f"a measured command did not do its work: {evidence}")


class Lab:
    def __init__(self, root, programs, pairs):
        self.root = root
        self.pairs = pairs
        self.python = programs / "python"
        self.os_sdlc = programs / "os-sdlc"
        self.environment = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder()),
            "TMPDIR": str(self.folder()),
            "LANG": "C.UTF-8",
        }
        self._weighing = False
        self.run("git", "config", "--global", "user.name", "Bench")
        self.run("git", "config", "--global", "user.email", "bench@example.com")

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def run(self, *argv, cwd=None, stdin="", may_fail=False):
        """Run a process from its start to its exit. If it may fail, the caller checks its work."""
        peak = self.root / "peak"
        scales = [self.python, "-S", PROGRAMS / "peak.py", peak] if self._weighing else []
        argv = [str(word) for word in (*scales, *argv)]
        options = {"cwd": cwd or self.root, "env": self.environment, "capture_output": True}
        began = time.perf_counter()
        # No timeout: with one, Python polls for the exit, and the time comes in steps.
        done = subprocess.run(argv, input=stdin, text=True, **options)
        seconds = time.perf_counter() - began
        expect(may_fail or done.returncode == 0, done)
        return Done(done.stdout, float(peak.read_text()) if self._weighing else seconds)

    def floor(self):
        done = self.run(self.python, PROGRAMS / "floor.py", self.root / "floor.db")
        expect(done.json["id"], done)
        return done.cost

    def alternate(self, *trials, at_most=None):
        """Each trial's costs. They take turns, to and fro, so that drift meets them all alike.

        Slow trials ask for `at_most` so many pairs.
        """
        for trial in trials:
            trial()  # to warm the caches
        turns = [(trial, []) for trial in trials]
        for pair in range(min(self.pairs, at_most or self.pairs)):
            for trial, costs in reversed(turns) if pair % 2 else turns:
                costs.append(trial())
        return [costs for _, costs in turns]

    def weigh(self, trial):
        """The peak resident memory, in MiB, of the process that the trial would have timed."""
        self._weighing = True
        try:
            return trial()
        finally:
            self._weighing = False

    @contextmanager
    def serving(self, *argv, ready, cwd=None):
        """Keep a server running. Yield what `ready` makes of its output, once that is true."""
        log = self.folder() / "log"
        with log.open("w") as output:
            server = subprocess.Popen(
                [str(word) for word in argv],
                cwd=cwd or self.root,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            give_up = time.monotonic() + PATIENCE_SECONDS
            while not (found := ready(log.read_text())):
                expect(server.poll() is None and time.monotonic() < give_up, log.read_text())
                time.sleep(0.05)
            yield found
        finally:
            server.kill()
            server.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
