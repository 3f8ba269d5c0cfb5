"""One look at an agent's transcript, and what follows from it. Nothing here writes."""

from collections.abc import Container
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Activity, Dispatch
from os_sdlc.transcripts import claude, records, search
from os_sdlc.transcripts.probe import probe
from os_sdlc.transcripts.tasks import will_be_woken
from os_sdlc.transcripts.turns import Turn, TurnState

SECOND_LOOK = timedelta(seconds=4)
UNTOUCHED = timedelta(seconds=60)
_LONGEST_PAUSE_SECONDS = 60


class Sighting(NamedTuple):
    binding: Binding  # with what this look taught
    ending: Turn | None = None  # the agent's turn is over, and nothing will wake it in time
    in_time: bool = False  # it ended before the deadline
    quiet: bool = False
    answered: bool = False  # its permission prompt is gone


def look(
    binding: Binding,
    dispatch: Dispatch,
    gated: Container[str | None],
    now: datetime,
    skew: timedelta,
) -> Sighting:
    """`gated` holds the agents with a live gate. `skew` turns a file's times into the ledger's."""
    binding = _located(binding, dispatch, now, skew)
    status = records.modified(binding.transcript)
    if not (binding.transcript and status):
        return Sighting(binding)
    turn = probe(binding.transcript)
    if turn.state == TurnState.IN_PROGRESS and claude.was_cut_off(binding.transcript):
        turn = Turn(TurnState.FAILED, message="the host ended it in mid-turn, as at a turn limit")
    touched = datetime.fromtimestamp(status.st_mtime, UTC) + skew
    at = turn.at + skew if turn.at else touched

    ended = turn.ended and at >= dispatch.created_at
    paused = ended and _paused(binding, turn, gated)
    if paused and dispatch.overdue(now):
        return Sighting(binding, turn)  # for its words to be kept
    if paused or not ended:
        if dispatch.activity != Activity.NEEDS_RESPONSE or turn.state == TurnState.UNKNOWN:
            return Sighting(binding)
        # The first look can come before the host has written the call that it asks about.
        backed = turn.calling is not None and at <= (binding.asked_at or now) + SECOND_LOOK
        answered = binding.prompt_unconfirmed and not backed
        return Sighting(
            binding._replace(prompt_unconfirmed=not backed and not answered), answered=answered
        )

    seen = f"{status.st_size}:{status.st_mtime_ns}"
    if seen != binding.seen_state:
        binding = binding._replace(seen_state=seen, seen_at=now)
    quiet = now - touched >= UNTOUCHED or now - (binding.seen_at or now) >= SECOND_LOOK
    return Sighting(binding, turn, at <= (dispatch.deadline_at or at), quiet)


def _paused(binding: Binding, turn: Turn, gated: Container[str | None]) -> bool:
    if binding.agent_id and binding.agent_id in gated:
        return True
    by_choice = turn.host == "claude" and turn.state == TurnState.COMPLETE
    return by_choice and will_be_woken(binding.transcript or "")


def _located(binding: Binding, dispatch: Dispatch, now: datetime, skew: timedelta) -> Binding:
    """Search for a transcript that is missing, or that may have moved."""
    if records.modified(binding.transcript) and not search.may_have_moved(binding.transcript or ""):
        return binding
    backing_off = binding.search_at is not None and now < binding.search_at
    if (backing_off and not dispatch.overdue(now)) or not (binding.agent_id or binding.session_id):
        return binding
    path = find_transcript(binding, dispatch.created_at - skew)
    if path and path != binding.transcript:
        agent_id = binding.agent_id or search.agent_in(path)
        return binding._replace(transcript=path, agent_id=agent_id, misses=0, search_at=None)
    pause = timedelta(seconds=min(2 ** min(binding.misses, 8), _LONGEST_PAUSE_SECONDS))
    return binding._replace(misses=binding.misses + 1, search_at=now + pause)


def find_transcript(binding: Binding, since: datetime) -> str | None:
    path = None
    if binding.agent_id and binding.host != "claude":
        path = search.codex_rollout(binding.host_home or search.home_of("codex"), binding.agent_id)
    if path or binding.host == "codex":
        return path
    home = binding.host_home or search.home_of("claude")
    if binding.agent_id:
        path = search.claude_transcript(home, binding.agent_id, binding.transcript)
    if path or binding.transcript or not binding.session_id:
        return path
    earliest = since.timestamp() - 1  # file times come from a coarser clock
    session, launch = binding.session_id, binding.launch_id
    return search.claude_worker(home, session, binding.dispatch_id, launch, earliest)


def last_words(turn: Turn) -> tuple[str, str | None]:
    """The agent's final message, and the cause if it did not end by choice."""
    if turn.state == TurnState.FAILED:
        return "", turn.message or "API error"
    return turn.message, "it was interrupted" if turn.state == TurnState.ABORTED else None
