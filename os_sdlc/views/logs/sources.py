"""Where a dispatch's work is written down, and who can read it."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts import WITH_HOOKS, transcripts
from os_sdlc.hosts.narration import Narrator
from os_sdlc.hosts.records import TurnState
from os_sdlc.hosts.registry import blaming, host_named
from os_sdlc.ledger import bindings
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Json, Worker
from os_sdlc.system.files import stat_or_none
from os_sdlc.system.locks import is_held
from os_sdlc.system.logs import stderr_log_of

_LAST_WORDS = timedelta(minutes=1)  # how long after its step a subagent's words belong to it


class LogFiles(NamedTuple):
    path: str | None = None
    stderr: str | None = None
    host: str | None = None
    agent_id: str | None = None
    is_transcript: bool = False
    # A transcript can hold other work too: these bound the dispatch's part, by its own clock.
    since: datetime | None = None
    until: datetime | None = None
    skew: timedelta = timedelta()  # turns its times into the ledger's


def source_of(tx: Transaction, dispatch: Dispatch, now: datetime) -> LogFiles:
    if dispatch.worker != Worker.AGENT:
        return LogFiles(dispatch.log_path)
    binding = bindings.get(tx, dispatch.id)
    host = dispatch.host or binding.host
    skew = now - datetime.now(UTC) if tx.location.shared else timedelta()
    if dispatch.log_path:
        stderr = stderr_log_of(dispatch.log_path)
        return LogFiles(dispatch.log_path, stderr, host, dispatch.session_id, skew=skew)
    path, since, until = binding.transcript, dispatch.created_at - skew, None
    if dispatch.settled_at:
        is_a_session = binding.agent_id == binding.session_id  # it goes on to other things
        until = dispatch.settled_at + (timedelta() if is_a_session else _LAST_WORDS)
        reused = path and bindings.next_in_transcript(tx, dispatch, path)
        until = min(until, reused or until) - skew
        if binding.agent_id and not stat_or_none(path):  # sweeps look only while it runs
            path = (transcripts.find(binding, since.timestamp()) or (path,))[0]
    return LogFiles(path, None, host, binding.agent_id, True, since, until, skew)


def is_being_written(source: LogFiles, dispatch: Dispatch) -> bool:
    if dispatch.worker == Worker.AGENT and dispatch.is_supervised:
        return is_held(str(dispatch.lock_path))
    if not (source.is_transcript and source.path) or source.until == dispatch.settled_at:
        return False
    return transcripts.probe(source.path, source.host).state == TurnState.IN_PROGRESS


def narrator_of(host: str | None) -> Narrator:
    with suppress(Problem), blaming(host or ""):  # with its plug-in gone, a log is plain text
        if host:
            return host_named(host).narrator()
    return Narrator()


def format_of(record: Json, host: str | None) -> str | None:
    """The host that wrote a record. Older ledgers name none, and a script may wrap any."""
    for name in filter(None, (host, *WITH_HOOKS)):
        with suppress(Problem), blaming(name):
            if narrator_of(name).owns(record):
                return name
    return None
