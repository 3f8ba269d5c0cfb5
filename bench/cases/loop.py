"""The step loop and the hooks on a new ledger, against the floor."""

from functools import partial
from unittest.mock import patch

from bench.claude import Agent
from bench.installing import Unavailable
from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import ENDLESS, Repository
from bench.trials import StepLoop
from tests.support.postgres import Server, find_programs


def _in_floors(lab, what, trial, target=None):
    costs, floors = lab.alternate(trial, lab.floor)
    return ratio(what, costs, "the floor", floors, target)


def step(lab):
    loop = StepLoop(Repository(lab))
    target = at_most(2.3)
    yield _in_floors(lab, "`subagent-stop`, claimed, with a transcript", loop.stop, target)
    yield _in_floors(lab, "`subagent-stop`, unclaimed", loop.stop_unclaimed, target)
    in_worktree = StepLoop(Repository(lab), "--worktree").stop
    yield _in_floors(lab, "`subagent-stop`, claimed, in a task with a worktree", in_worktree)
    yield _in_floors(lab, "`status`", loop.status, at_most(2.3))
    yield _in_floors(lab, "`next-step`", loop.next_step)


def hooks(lab):
    bare = Repository(lab)
    agent = Agent.in_session(bare.session)
    yield _in_floors(lab, "`hook claude`, no ledger", lambda: bare.hook(agent), at_most(1.2))
    expect(not bare.ledger.parent.exists(), "the hook made a ledger")
    loop = StepLoop(Repository(lab))
    yield _in_floors(lab, "`hook claude`, a late SubagentStop", loop.late_hook, at_most(2.3))


def tool_hooks(lab):
    """The hooks around every tool call, while an agent of ours works in the same session."""

    def fire(repository, agent, event):
        payload = agent.tool_payload(event, repository.root)
        return lab.run(lab.os_sdlc, "hook", "claude", cwd=repository.root, stdin=payload)

    def silently(*call):
        expect(not (done := fire(*call)).out, done)
        return done.cost

    bare, busy = Repository(lab), Repository(lab)
    task = busy.start(ENDLESS)
    ours, other = busy.claim(*busy.hand_out(task)), Agent.in_session(busy.session)
    for event in ("PreToolUse", "PostToolUse"):
        for what, repository, agent, target in (
            ("no ledger", bare, other, at_most(1.2)),
            ("not our agent", busy, other, at_most(1.2)),
            ("our agent", busy, ours, None),
        ):
            trial = partial(silently, repository, agent, event)
            yield _in_floors(lab, f"`hook claude`, {event}, {what}", trial, target)
    busy.call("tell", task, "Use the csv module.")
    expect("csv module" in fire(busy, ours, "PostToolUse").out, "the hook did not reach the ledger")


def postgres(lab):
    if not find_programs():
        raise Unavailable("PostgreSQL is missing")
    with (
        Server(durable=True) as server,
        patch.dict(lab.environment, OS_SDLC_DB=server.new_database()),
    ):
        loop = StepLoop(Repository(lab))
        yield _in_floors(lab, "`subagent-stop`, PostgreSQL on loopback", loop.stop, at_most(8.5))
        yield _in_floors(lab, "`status`, PostgreSQL on loopback", loop.status)
        expect(not loop.repository.ledger.exists(), "the commands used a file")
