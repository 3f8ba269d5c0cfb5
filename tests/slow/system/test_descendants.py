"""Nothing that an agent or a check started outlives it."""

import os
import signal
import subprocess
import sys

import pytest

from os_sdlc.system import descendants
from os_sdlc.system.processes import Command, Group
from tests.support.commands import DONE, held
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish

STRAY = """
import os, signal, sys
if sys.argv[1] == "orphan" and os.fork():
    sys.exit()
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open(sys.argv[2] + ".pid", "w") as file:
    file.write(str(os.getpid()))
signal.alarm(120)
signal.pause()
"""
PYTHON = f"{sys.executable} -S stray.py"
# Each leaves the session, and can be told by one thing alone.
STRAYS = {
    "environment": f"{PYTHON} orphan environment > /dev/null 2>&1",
    "parent": f"env -i {PYTHON} child parent > /dev/null 2>&1 &",
}
if sys.platform == "linux":
    STRAYS["output"] = f"env -i {PYTHON} orphan output"


@pytest.mark.parametrize("kind", ["agent", "check"])
@pytest.mark.parametrize("how", ["exit", "deadline", "cancel", "kill -9"])
def test_descendants_die_first_whatever_their_session(project, kind, how):
    project.write("stray.py", STRAY)
    strays = {name: each for name, each in STRAYS.items() if (name, how) != ("parent", "exit")}
    project.write("work.sh", "\n".join([*strays.values(), held("work"), DONE]))
    if kind == "agent":
        project.start("nodes: {work: {edges: {done: complete}}}")
        supervisor = project.spawn("run", "--agent-command", "sh work.sh")
    else:
        project.begin("nodes: {work: {run: sh work.sh, edges: {pass: complete}}}")
        supervisor = project.spawn("gate", "--dispatch", 1)
    pids = [pid_in(project.root / f"{name}.pid") for name in (*strays, "work")]
    {
        "exit": lambda: project.write("work.go", ""),
        "deadline": lambda: project.expire(1),
        "cancel": lambda: project.ok("cancel", 1),
        "kill -9": supervisor.kill,
    }[how]()
    finish(supervisor)
    eventually(lambda: project.ending(1) != "running")
    assert [pid for pid in pids if is_running(pid)] == []


def test_one_checks_end_spares_anothers_processes(project):
    other = project.spawn("gate", "--", "sh", "-c", held("other"))
    first = project.spawn("gate", "--", "sh", "-c", held("first"))
    pid_in(project.root / "other.pid")
    project.write("first.go", "")
    finish(first)
    project.write("other.go", "")
    assert finish(other).status == 0


def test_a_process_that_drops_its_marks_and_leaves_is_let_go(project):
    project.write("stray.py", STRAY)
    leave = f"{descendants.MARKS_VARIABLE}= {STRAYS['environment']}"
    project.call("gate", "--", "sh", "-c", f"{leave}; until [ -s environment.pid ]; do :; done")
    pid = pid_in(project.root / "environment.pid")
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)


def test_where_there_is_no_proc_ps_finds_them(monkeypatch):
    environment = {descendants.MARKS_VARIABLE: (mark := os.urandom(8).hex())}
    reader = [sys.executable, "-c", "input()"]
    with subprocess.Popen(reader, stdin=subprocess.PIPE, env=environment) as child:
        monkeypatch.setattr(sys, "platform", "darwin")
        descendants.Descendants(-1, [mark]).kill()
        assert child.wait(10) == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")
def test_a_daemon_that_is_still_starting_as_its_command_ends_is_found(tmp_path):
    token = os.urandom(8).hex()
    environment = {"PATH": os.environ["PATH"], "TOKEN": token}
    script = "setsid --fork setsid --fork sleep 60 >/dev/null 2>&1"
    for _ in range(150):  # it is a race, which the daemon would win one time in twenty
        with Group(Command(["sh", "-c", script], str(tmp_path), environment), locks=()) as group:
            group.follow(lambda *_: None, lambda: False)
    assert not descendants.Descendants(-1, [token]).send(signal.SIGKILL)
