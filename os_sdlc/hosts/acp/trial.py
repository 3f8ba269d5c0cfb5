"""Opening a session and closing it again, for `doctor`."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from os_sdlc.hosts import exits
from os_sdlc.hosts.acp.opening import Wishes
from os_sdlc.hosts.acp.policy import Policy
from os_sdlc.hosts.acp.profile import Profile
from os_sdlc.hosts.acp.session import AcpSession
from os_sdlc.hosts.grants import Grants
from os_sdlc.hosts.session import Report
from os_sdlc.system.processes import STDOUT, Command, Group, pipe


class _Trial:
    """The agent's stdin, and its supervisor."""

    def __init__(self, stdin: int) -> None:
        self._stdin = stdin

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            os.write(self._stdin, data)

    def close(self) -> None:
        return

    def log(self, data: bytes) -> None:
        return

    def notes(self) -> str:
        return ""

    def before_the_end(self, last_words: str, after_a_refusal: str) -> str:
        return ""


def try_to_open(argv: Sequence[str], directory: str, profile: Profile) -> tuple[str, Report]:
    """The agent's version, and how it went."""
    nothing = Policy(directory, os.devnull, os.devnull, (), False, Grants())
    session, stderr = AcpSession(None, Wishes(directory), profile, nothing), bytearray()
    began = time.monotonic()

    def take(stream: int, data: bytes) -> None:
        session.feed(data) if stream == STDOUT else stderr.extend(data)
        del stderr[:-1000]

    def is_over() -> bool:
        session.tick(time.monotonic() - began)
        return session.report().finished

    with ExitStack() as held:
        theirs, ours = pipe(held, held)
        os.set_blocking(ours, False)
        session.supervisor = trial = _Trial(ours)
        session.start(trial)
        with Group(Command(argv, directory, os.environ, theirs), locks=()) as group:
            status = group.follow(take, is_over)
    report = session.report()
    if not report.finished:
        report = exits.explain_by_stderr(report, status or 1, stderr.decode(errors="replace"))
    return session.opening.version, report
