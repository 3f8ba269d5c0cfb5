"""The rules that always hold, checked over the ledger, its events and what commands replied."""

from collections import Counter, defaultdict
from pathlib import Path

from sqlalchemy import select

from os_sdlc.ledger import schema
from tests.stress.children import KILLED
from tests.stress.maps import LAUNCHES, MAPS
from tests.stress.replay import Broken, Replay

# What a command may answer to stale news. A lock error is not among them.
REFUSALS = {
    "already_claimed",
    "already_settled",
    "cannot_accept",
    "cannot_resume",
    "unknown_verdict",
}


class Snapshot:
    def __init__(self, ledger):
        with ledger.sqlalchemy() as connection:
            self.tasks, self.dispatches, self.events = (
                {row.id: row for row in connection.execute(select(table).order_by(table.c.id))}
                for table in (schema.implementations, schema.dispatches, schema.events)
            )
            bindings = connection.execute(select(schema.bindings))
            self.with_transcript = {each.dispatch_id for each in bindings if each.transcript}
        self.history = defaultdict(list)
        self._of_dispatch = defaultdict(list)
        for event in self.events.values():
            self.history[event.implementation_id].append(event)
            self._of_dispatch[event.dispatch_id, event.kind].append(event)

    def told(self, dispatch, kind):
        return self._of_dispatch[dispatch.id, kind]

    def holds(self, dispatch, text):
        kept = (each.content for each in self.told(dispatch, "content_kept"))
        return text in (dispatch.content, *kept)


def violations(ledger, log):
    """Each broken rule, in words. `ledger` is a snapshot taken once all work has been finished."""
    return [
        *settled_once(ledger),
        *_routed_once(ledger),
        *_deadlines_held(ledger),
        *_one_worker(ledger),
        *_acknowledged_once(ledger, log),
        *(
            f"{' '.join(map(str, call.arguments))} {call.stdin}: {complaint}"
            for call, result in log
            if result.status != KILLED and (complaint := _broken_word(ledger, call, result))
        ),
    ]


def settled_once(ledger):
    for dispatch in ledger.dispatches.values():
        logged = [(each.verdict, each.source) for each in ledger.told(dispatch, "settled")]
        if len(logged) != 1:
            yield f"dispatch {dispatch.id} was settled {len(logged)} times"
        elif logged != [(dispatch.verdict, dispatch.settled_by)]:
            yield f"dispatch {dispatch.id} is not as its event says"


def _routed_once(ledger):
    for id, stored in ledger.tasks.items():
        replay = Replay(MAPS[stored.map_name], ledger.dispatches)
        try:
            replay.follow(ledger.history[id])
        except Broken as error:
            yield f"task {id} was misrouted: {error}"
            continue
        if (replay.state, replay.node, replay.visit) != (stored.state, stored.node, stored.visit):
            yield f"task {id} is not where its events lead"
        if stored.state == "active":
            yield f"task {id} is stuck at {stored.node}"


def _deadlines_held(ledger):
    for dispatch in ledger.dispatches.values():
        if not (dispatch.deadline_at and dispatch.settled_at):
            continue
        late = dispatch.settled_at > dispatch.deadline_at
        if dispatch.reason == "deadline_exceeded" and not late:
            yield f"dispatch {dispatch.id} was reaped early"
        # The reaper leaves a turn that ended in time, and a runner's claim may move a deadline.
        excused = dispatch.id in ledger.with_transcript or dispatch.lock_path
        if dispatch.settled_by == "agent" and late and not excused:
            yield f"dispatch {dispatch.id} was settled after its deadline"


def _one_worker(ledger):
    launches = Counter(Path(LAUNCHES).read_text().split() if Path(LAUNCHES).exists() else ())
    for dispatch in ledger.dispatches.values():
        if len(ledger.told(dispatch, "claimed")) > 1:
            yield f"dispatch {dispatch.id} was claimed twice"
        if launches[str(dispatch.id)] > bool(dispatch.lock_path):
            yield f"dispatch {dispatch.id} was launched without a claim of its own"


def _acknowledged_once(ledger, log):
    """A killed command may have committed, so the ledger can hold more than was acknowledged."""
    done = [(call, result.json) for call, result in log if result.status == 0 and result.out]
    accepted = Counter(
        call.subject for call, reply in done if call.verdict and reply.get("accepted")
    )
    yield from (f"dispatch {id} was accepted {n} times" for id, n in accepted.items() if n > 1)
    claimed = Counter(
        (call.subject, call.command)
        for call, reply in done
        if call.command == "resume" or (call.command == "cancel" and reply["changed"])
    )
    for (id, command), times in claimed.items():
        words = [word for each in ledger.history[id] for word in (each.kind, each.detail)]
        if words.count("resumed" if command == "resume" else "cancelled") < times:
            yield f"a {command} of task {id} is lost"


def _broken_word(ledger, call, result):
    """How a reply is at odds with the ledger, if it is."""
    reply = result.json if result.out else {}
    refusal = reply.get("error", {}).get("code")
    reports_an_ending = call.command in ("run", "gate") and reply and not refusal
    if result.status and refusal not in REFUSALS and not reports_an_ending:
        return f"exit {result.status}: {result.err.strip()}"
    for step in (*reply.get("steps", ()), *reply.get("next", ())):
        handed = ledger.dispatches.get(step["dispatch_id"])
        stored = handed and (handed.implementation_id, handed.node)
        if step["dispatch_id"] and stored != (step["implementation_id"], step["node"]):
            return f"the dispatch {step['dispatch_id']} that it printed is lost"
    if refusal not in (None, "unknown_verdict"):
        return None
    if call.command == "start":
        started = ledger.tasks.get(reply["implementation_id"])
        return None if started and started.task == call.text else "the task is lost"
    if call.command in ("subagent-start", "subagent-stop", "answer", "hook"):
        return _lost(ledger, ledger.dispatches[call.subject], call, reply)
    return None


def _lost(ledger, dispatch, call, reply):
    if call.command == "subagent-start":
        return None if dispatch.claimed_by == call.text else "the claim is another's"
    if reply.get("accepted"):
        meant = (call.verdict, call.text) if call.text else ("error", None)
        if (dispatch.verdict, dispatch.content) != meant:
            return "the settlement is lost"
    # The last words of an agent that has settled are not a handoff.
    chatter = call.command == "hook" and dispatch.reason in (None, "agent_error")
    if call.text and not chatter and not ledger.holds(dispatch, call.text):
        return "the content is lost"
    return None
