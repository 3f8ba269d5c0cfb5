"""Commands as forked processes, which start in milliseconds and can die at a chosen statement."""

import ctypes
import itertools
import json
import multiprocessing
import os
import signal
import tempfile
import threading
from contextlib import contextmanager
from importlib import import_module
from pkgutil import walk_packages

import os_sdlc
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.postgres import Postgres
from os_sdlc.ledger.sqlite import Sqlite
from tests.support.project import Result, run_here

KILLED = -signal.SIGKILL
PATIENCE_SECONDS = 300  # on a busy machine, one run may take all of a long night's leftover work

forking = multiprocessing.get_context("fork")

# The product loads these late. Loaded here, they cost the children nothing.
for _module in walk_packages(os_sdlc.__path__, "os_sdlc."):
    if not _module.name.startswith(("os_sdlc.web", "os_sdlc.mcp", "os_sdlc.__main__")):
        import_module(_module.name)
import_module("sqlalchemy.dialects.postgresql")


class Child:
    """Starts at once. `prepare` runs in the child, before the command."""

    def __init__(self, arguments, stdin="", prepare=lambda: None):
        self._reply = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._writing = forking.RawValue(ctypes.c_bool)
        self._process = forking.Process(target=self._main, args=(arguments, stdin, prepare))
        self._process.start()
        self.sentinel = self._process.sentinel

    @property
    def in_transaction(self):
        """Whether it has begun a write transaction and not ended it; or died so."""
        return self._writing.value

    def _main(self, arguments, stdin, prepare):
        _show_writing(self._writing)
        prepare()
        self._reply.write(json.dumps(run_here(arguments, stdin)).encode())

    def kill(self):
        self._process.kill()

    def finish(self):
        """Its result. The status is KILLED only if the signal found it alive."""
        self._process.join(PATIENCE_SECONDS)
        hung = self._process.is_alive()
        self._process.kill()
        self._process.join()
        status = self._process.exitcode
        self._process.close()
        with self._reply as reply:
            reply.seek(0)
            if hung:
                return Result(124, "", "it never ended")
            return Result(status, "", "") if status else Result(*json.load(reply))


def _show_writing(flag):
    transaction = Ledger.transaction

    @contextmanager
    def shown(ledger):
        with transaction(ledger) as tx:
            flag.value = True
            yield tx
        flag.value = False

    Ledger.transaction = shown


def die_at(number, delay=0):
    """Kill this process before its Nth statement that may write, or `delay` seconds on.

    A commit counts as two: the moments before and after it.
    """
    counter = itertools.count(1)
    mine = threading.local()

    def step():
        if next(counter) != number:
            return
        if delay:
            timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            timer.daemon = True  # or a command that has ended would wait to be killed
            timer.start()
        else:
            os.kill(os.getpid(), signal.SIGKILL)

    def counted(execute):
        def run(*arguments):
            if getattr(mine, "writing", False):
                step()
            return execute(*arguments)

        return run

    @contextmanager
    def transaction(ledger, real=Ledger.transaction):
        with real(ledger) as tx:
            mine.writing = True
            try:
                yield tx
            finally:
                mine.writing = False
            step()
        step()

    Ledger.transaction = transaction
    for driver in (Sqlite, Postgres):
        driver.execute = counted(driver.execute)


def together(commands):
    """Run each command as a process, all from one barrier, and return their results."""
    start = forking.Barrier(len(commands), timeout=PATIENCE_SECONDS)
    children = [Child(arguments, prepare=start.wait) for arguments in commands]
    return [child.finish() for child in children]
