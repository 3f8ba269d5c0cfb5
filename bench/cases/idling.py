"""What `run --watch` costs while it has nothing to do, and how soon it takes new work."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from bench.installing import Unavailable
from bench.lab import PATIENCE_SECONDS, expect
from bench.report import Row, below
from bench.repository import Repository
from bench.seeding import multiply

QUESTIONS = 200
IDLE_SECONDS = 65  # the runner reads every task once a minute, and that must be counted
TRIALS = 10
WORK = {"work": {"edges": {"done": "complete"}}}
QUESTION = {"ask": {"ask": "Go on?", "edges": {"go": "work"}}}
AGENT = "touch began; echo 'verdict: done'"


def idle(lab):
    if not Path("/proc/self/stat").exists():
        raise Unavailable("it reads CPU time from /proc")
    empty, crowded = Repository(lab), Repository(lab)
    empty.call("init")
    crowded.hand_out(crowded.start({"nodes": QUESTION | WORK}))
    multiply(crowded, QUESTIONS)
    among = f"{QUESTIONS} questions"
    with _watching(empty) as first, _watching(crowded) as second:
        before = [_cpu_seconds(pid) for pid in (first, second)]
        time.sleep(IDLE_SECONDS)
        for what, pid, spent in zip(("no tasks", among), (first, second), before, strict=True):
            percent = 100 * (_cpu_seconds(pid) - spent) / IDLE_SECONDS
            shown = f"{percent:.2f}% of a core"
            yield Row(f"`run --watch`, idle, {what}", shown, "", percent, below(1))
        yield _reaction(f"a new task, {among}", crowded, lambda _: crowded.start({"nodes": WORK}))
        yield _reaction(
            f"an answer, {among}", crowded, lambda id: crowded.call("answer", "--task", id, "go")
        )


@contextmanager
def _watching(repository):
    """Yields the id of a runner that has done one task, and so has started up."""
    lab = repository.lab
    argv = [lab.os_sdlc, "run", "--watch", "--agent-command", AGENT]
    options = {"cwd": repository.root, "env": lab.environment, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, **options) as runner:
        try:
            repository.start({"nodes": WORK})
            _await_the_agent(repository)
            time.sleep(2)
            yield runner.pid
            expect(runner.poll() is None, "the runner ended")
        finally:
            runner.send_signal(signal.SIGINT)


def _reaction(what, repository, change):
    """From the exit of the command that makes the change, until the agent runs."""
    delays = []
    for trial in range(1, TRIALS + 1):
        time.sleep(1 + trial / TRIALS / 2)  # let it go idle, and meet each part of its tick
        change(trial)
        changed = time.perf_counter()
        _await_the_agent(repository)
        delays.append(time.perf_counter() - changed)
    shown = f"{median(delays):.2f} s, at worst {max(delays):.2f} s"
    return Row(f"`run --watch` takes {what}", shown, "", max(delays), below(1))


def _await_the_agent(repository):
    began, give_up = repository.root / "began", time.monotonic() + PATIENCE_SECONDS
    while not began.exists():
        expect(time.monotonic() < give_up, "no agent was started")
        time.sleep(0.005)
    began.unlink()


def _cpu_seconds(pid):
    """Of a process, and of its children, living or dead."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + sum(map(_cpu_seconds, children))
