"""A scratch repository, and the product's commands run in it."""

import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import timedelta
from textwrap import dedent
from typing import NamedTuple

from os_sdlc.cli.entry import run
from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import locate
from tests.support.maps import SIMPLE
from tests.support.programs import EXECUTABLE


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@contextmanager
def _as_descriptor(number, file):
    saved = os.dup(number)
    os.dup2(file.fileno(), number)
    try:
        yield
    finally:
        os.dup2(saved, number)
        os.close(saved)


def run_here(arguments, stdin=b""):
    """Run a command in this process, which is quick, and lets a test set the clock."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        if isinstance(stdin, io.IOBase):
            files[0] = stdin
        else:
            os.pwrite(files[0].fileno(), stdin.encode() if isinstance(stdin, str) else stdin, 0)
        out, err = (io.TextIOWrapper(file, "utf-8", write_through=True) for file in files[1:])
        with ExitStack() as redirected:
            for number, file in enumerate(files):
                redirected.enter_context(_as_descriptor(number, file))
            redirected.enter_context(redirect_stdout(out))
            redirected.enter_context(redirect_stderr(err))
            status = run([str(each) for each in arguments])
        texts = [os.pread(file.fileno(), 1 << 27, 0).decode(errors="replace") for file in files[1:]]
        return Result(status, *texts)


class Project:
    def __init__(self, root):
        self.root = root
        self.ahead = timedelta()  # how far the clock of in-process commands is ahead
        self._children = []
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("commit", "-q", "--allow-empty", "-m", "Begin")

    def close(self):
        for child in self._children:
            child.kill()
            child.wait()
            for pipe in filter(None, (child.stdout, child.stderr)):
                pipe.close()

    def git(self, *arguments, cwd=None):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=cwd or self.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    def configure(self, text):
        return self.write(".os-sdlc/config.yaml", text)

    def configure_mine(self, text):
        """Write the person's own settings, in the test's home folder."""
        return self.write(os.path.join(os.environ["HOME"], ".config/os-sdlc/config.yaml"), text)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "More")

    def advance(self, **time):
        self.ahead += timedelta(**time)

    def run(self, *arguments, stdin=b""):
        return run_here(arguments, stdin)

    def ok(self, command, *arguments, stdin=b""):
        """The JSON of a command that must succeed."""
        result = self.run(command, "--json", *arguments, stdin=stdin)
        assert result.status == 0, result.err
        return result.json

    def error(self, command, *arguments, stdin=b""):
        """The error object of a command that must exit 1."""
        result = self.run(command, "--json", *arguments, stdin=stdin)
        assert result.status == 1, result
        assert result.json["error"]["remedy"]
        return result.json["error"]

    def spawn(self, *arguments, env=None, **options):
        """Start a command as a process of its own."""
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        defaults = {"cwd": self.root, "stdin": subprocess.DEVNULL, **piped}
        child = subprocess.Popen(
            [EXECUTABLE, *map(str, arguments)],
            env={**os.environ, **(env or {})},
            **defaults | options,
        )
        self._children.append(child)
        return child

    def call(self, *arguments, **options):
        return finish(self.spawn(*arguments, **options))

    def paste(self, line):
        """Run a line as a person would who pasted it."""
        done = subprocess.run(line, shell=True, cwd=self.root, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def start(self, map=SIMPLE, *arguments, task="Add CSV export"):
        path = self.root.parent / "map.yaml"
        path.write_text(dedent(map))
        return self.ok("start", task, "--map", path, *arguments)["implementation_id"]

    def steps(self, *arguments):
        return self.ok("next-step", *arguments)["steps"]

    def begin(self, map=SIMPLE, *arguments, **options):
        """Start a task, and return its first dispatch's id."""
        return self.steps(self.start(map, *arguments, **options))[0]["dispatch_id"]

    def stop(self, id, verdict="done", content="Did it."):
        return self.ok("subagent-stop", id, "--verdict", verdict, "--content", content)

    def rows(self):
        return self.ok("status")["implementations"]

    def history(self, id=1):
        return self.ok("implementation-status", id)

    def dispatch(self, id):
        [(owner,)] = self.sql("SELECT implementation_id FROM dispatches WHERE id = :id", id=id)
        return next(each for each in self.history(owner)["dispatches"] if each["dispatch_id"] == id)

    def ending(self, id):
        """`running`, the reason that it failed, or its verdict."""
        dispatch = self.dispatch(id)
        return dispatch["reason"] or dispatch["verdict"] or dispatch["state"]

    def ledger(self):
        return connect(locate(None, str(self.root)))

    def sql(self, statement, **parameters):
        """Read or change the ledger directly, with no sweep."""
        with self.ledger() as ledger, ledger.transaction() as tx:
            if statement.lstrip().startswith("SELECT"):
                return [tuple(row) for row in tx.rows(statement, **parameters)]
            return tx.execute(statement, **parameters)

    def expire(self, id):
        """Put a deadline in the past, for other processes, whose clock we can't set."""
        self.sql("UPDATE dispatches SET deadline_at = created_at WHERE id = :id", id=id)


def finish(child, timeout=90):
    out, err = child.communicate(timeout=timeout)
    return Result(child.returncode, out, err)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
