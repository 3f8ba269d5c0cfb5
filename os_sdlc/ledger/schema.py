"""The declared schema. Its constraints hold the rules even against a faulty caller.

Long texts come last in each table: SQLite reads through them to reach any later column.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    text,
)

from os_sdlc.model import Activity, Cause, QueueStage, Reason, Source, State, TaskState

metadata = MetaData()

Id = BigInteger().with_variant(Integer, "sqlite")
Time = DateTime(timezone=True)


def _required(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, **options)


def _flag(name: str) -> Column[Any]:
    return _required(name, Boolean, server_default=false())


def _one_of(column: str, values: Iterable[str]) -> CheckConstraint:
    listed = ", ".join(f"'{value}'" for value in values)
    return CheckConstraint(f"{column} IN ({listed})", name=f"known_{column}")


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


maps = Table(
    "maps",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("definition", Text),
)

implementations = Table(
    "implementations",
    metadata,
    Column("id", Id, primary_key=True),
    _required("state", Text),
    _required("map_name", Text),
    _required("map_digest", Text, ForeignKey("maps.digest")),
    _required("node", Text),
    _required("visit", Integer),
    _required("visit_counts", Text),
    _required("directory", Text),
    Column("branch", Text),
    _required("machine", Text),
    _required("created_at", Time),
    Column("finished_at", Time),
    Column("repository", Text),
    Column("worktree", Text),
    Column("checkout", Text),
    Column("ledger_owner", Text),  # the folder that held the ledger when the paths were stored
    Column("key", Text),
    Column("key_scope", Text),  # names the repository; empty for the one that the ledger is in
    Column("base", Text),
    Column("start_ref", Text),
    Column("start_commit", Text),
    Column("landed_commit", Text),
    _required("priority", BigInteger, server_default="0"),
    Column("landed_at", Time),
    Column("paused_at", Time),
    # Not foreign keys: on PostgreSQL, changing a child would then lock its parent, out of id order.
    Column("parent_id", Id),
    Column("parent_dispatch_id", Id),
    Column("landed_tip", Text),
    Column("reverted_at", Time),
    Column("remote", Text),
    Column("pull_request", Text),
    _required("task", Text),
    _partial("children", "parent_id", where="parent_id IS NOT NULL"),
    Index("one_per_key", "key", "key_scope", unique=True),
    _one_of("state", TaskState),
    CheckConstraint("(state = 'active') = (finished_at IS NULL)", name="finished_has_a_time"),
    _partial("active_implementations", "id", where="state = 'active'"),
    _partial("finished_implementations", "finished_at", "id", where="finished_at IS NOT NULL"),
    _partial("landed_implementations", "landed_at", where="landed_at IS NOT NULL"),
    sqlite_autoincrement=True,
)

dependencies = Table(
    "dependencies",
    metadata,
    Column("implementation_id", Id, ForeignKey("implementations.id"), primary_key=True),
    Column("predecessor_id", Id, ForeignKey("implementations.id"), primary_key=True),
    Index("dependents", "predecessor_id"),
)

unheeded = Table(
    "unheeded",
    metadata,
    Column(
        "implementation_id",
        Id,
        ForeignKey("implementations.id"),
        primary_key=True,
        autoincrement=False,
    ),
)

dispatches = Table(
    "dispatches",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _required("visit", Integer),
    _required("node", Text),
    _flag("accepted_late"),
    _required("kind", Text),
    Column("worker", Text),  # null where a visit was refused to a node that has only branches
    _required("state", Text),
    Column("activity", Text),
    Column("verdict", Text),
    Column("reason", Text),
    Column("detail", Text),
    Column("allowed_seconds", Double),
    _required("created_at", Time),
    Column("deadline_at", Time),
    Column("reserved_until", Time),
    Column("started_at", Time),
    Column("claimed_by", Text),
    Column("lock_path", Text),
    Column("log_path", Text),
    Column("settled_at", Time),
    Column("settled_by", Text),
    Column("tested_commit", Text),
    Column("tested_dirty", Boolean),
    Column("cost_usd", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("late_verdict", Text),
    Column("cause", Text),
    Column("resumes_at", Time),
    Column("host", Text),
    Column("session_id", Text),
    Column("idle_seconds", Double),
    Column("active_at", Time),
    Column("last_note_id", BigInteger),  # the newest `told` event that its agent has been given
    Column("content", Text),
    Column("late_content", Text),
    Column("gist", Text),  # of a command: the last line that it printed, or else the remedy
    Column("model", Text),  # the one that its host says it ran, or else the one that was asked for
    Column("fallback_for", Text),  # the held host in whose place its own ran it
    _one_of("state", State),
    _one_of("activity", Activity),
    _one_of("reason", Reason),
    _one_of("cause", Cause),
    _one_of("settled_by", Source),
    CheckConstraint("(state = 'pending') = (verdict IS NULL)", name="settled_has_a_verdict"),
    CheckConstraint("(state = 'pending') = (settled_at IS NULL)", name="settled_has_a_time"),
    CheckConstraint("(state = 'pending') = (activity IS NOT NULL)", name="pending_has_activity"),
    CheckConstraint("(state = 'failed') = (reason IS NOT NULL)", name="failed_has_a_reason"),
    CheckConstraint("(state = 'failed') = (verdict = 'error')", name="failed_means_error"),
    # A visit hands out each node once, and a late handoff for it is accepted once.
    Index("one_per_visit", "implementation_id", "visit", "node", "accepted_late", unique=True),
    Index("dispatch_history", "implementation_id", "id"),
    _partial("pending_dispatches", "deadline_at", where="state = 'pending'"),
    _partial("supervised_dispatches", "id", where="state = 'pending' AND lock_path IS NOT NULL"),
    _partial("idling_dispatches", "id", where="state = 'pending' AND idle_seconds IS NOT NULL"),
    _partial("awaiting_children", "id", where="state = 'pending' AND worker = 'children'"),
    _partial("failed_dispatches", "implementation_id", "id", where="state = 'failed'"),
    _partial("settled_dispatches", "settled_at", where="settled_at IS NOT NULL"),
    sqlite_autoincrement=True,
)

events = Table(
    "events",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    Column("dispatch_id", Id, ForeignKey("dispatches.id")),
    _required("time", Time),
    _required("kind", Text),
    _required("source", Text),
    Column("from_node", Text),  # of a `routed` event
    Column("to_node", Text),  # of a `routed` event, or a `resumed` one since format 0003
    _required("detail", Text),
    Column("verdict", Text),
    Column("content", Text),
    _one_of("source", Source),
    Index("event_history", "implementation_id", "id"),
)

bindings = Table(
    "bindings",
    metadata,
    Column("dispatch_id", Id, ForeignKey("dispatches.id"), primary_key=True, autoincrement=False),
    _flag("watched"),
    Column("host", Text),
    Column("host_home", Text),
    Column("session_id", Text),
    Column("agent_id", Text),
    Column("launch_id", Text),
    _flag("foreground"),
    Column("transcript", Text),
    _required("misses", Integer),
    Column("search_at", Time),
    Column("seen_state", Text),
    Column("seen_at", Time),
    Column("asked_at", Time),
    _flag("prompt_unconfirmed"),
    _flag("reminded"),
    _flag("refused"),
    _flag("relayed"),
    Index("bindings_by_agent", "agent_id", "dispatch_id"),
    _partial("watched_bindings", "dispatch_id", where="watched"),
    _partial("unrelayed_bindings", "session_id", where="NOT relayed"),
)

gates = Table(
    "gates",
    metadata,
    Column("id", Id, primary_key=True),
    Column("dispatch_id", Id, ForeignKey("dispatches.id")),
    _required("machine", Text),
    _required("checkout", Text),
    _required("lock_path", Text),
    _required("log_folder", Text),
    Column("thread_id", Text),
    Column("task_id", Text),
    _required("refusals", Integer),
    _required("created_at", Time),
    Column("started_at", Time),
    Column("ended_at", Time),
    Column("exit_status", Integer),
    Column("agent_dispatch_id", BigInteger),  # of the agent that started it, if that is known
    _required("command", Text),
    _partial("ended_gates", "ended_at", where="ended_at IS NOT NULL"),
    _partial("open_gates", "id", where="ended_at IS NULL"),
    _partial("gates_by_task", "task_id", where="task_id IS NOT NULL"),
    sqlite_autoincrement=True,
)

# The tasks that are due to land. A row lasts only while someone waits for it.
landing_queue = Table(
    "landing_queue",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _required("gate_id", Id, ForeignKey("gates.id")),
    _required("git_folder", Text),
    _required("base", Text),
    _required("stage", Text),
    _flag("goes_alone"),
    _required("attempts", Integer),
    Column("new_commit", Text),
    _required("queued_at", Time),
    _required("request", Text),
    Column("result", Text),
    _one_of("stage", QueueStage),
    sqlite_autoincrement=True,
)

# `landings.Attempt` explains each column.
landing_attempts = Table(
    "landing_attempts",
    metadata,
    Column(
        "implementation_id",
        Id,
        ForeignKey("implementations.id"),
        primary_key=True,
        autoincrement=False,
    ),
    _required("visit", Integer),
    Column("gate_id", Id, ForeignKey("gates.id")),
    _flag("is_revert"),
    _flag("is_mendable"),
    Column("cause", Text),
    Column("obstacle", Text),
    Column("remedy", Text),
    Column("detail", Text),
    Column("content", Text),
)

# Clean checks that passed lately, each under a digest of its tree and its terms.
passes = Table(
    "passes",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("passed_at", Time),
    _required("log_path", Text),
)

red_bases = Table(
    "red_bases",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("machine", Text),
    _required("git_folder", Text),
    _required("base", Text),
    _required("base_commit", Text),
    _required("found_at", Time),
    _required("log_path", Text),
    _required("gist", Text),
)

concerns = Table(
    "concerns",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _required("kind", Text),
    Column("log_path", Text),
    _required("detail", Text),
    _required("paths", Text),
    Column("fingerprint", Text),
    _flag("holds"),
    _flag("approved"),
    Column("tree", Text),
    Index("concerns_of_task", "implementation_id"),
)

# Runs of the check on a task's work, with the harness and the tests as the base has them.
trials = Table(
    "trials",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _required("change_digest", Text),
    _required("terms", Text),
    Column("blames", Text),
    Column("log_path", Text),
    _required("failing_lines", Text),
    Index("trials_of_task", "implementation_id"),
)

read_only_steps = Table(
    "read_only_steps",
    metadata,
    Column("dispatch_id", Id, ForeignKey("dispatches.id"), primary_key=True, autoincrement=False),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _flag("is_review"),
    Column("files_before", Text),
    _required("edited", Text),
    Index("read_only_steps_of_task", "implementation_id"),
)

# `landings.Published` explains each column.
pull_requests = Table(
    "pull_requests",
    metadata,
    Column(
        "implementation_id",
        Id,
        ForeignKey("implementations.id"),
        primary_key=True,
        autoincrement=False,
    ),
    _required("branch", Text),
    Column("number", BigInteger),
    Column("state", Text),
    Column("pushed", Text),
    _required("pushed_by", BigInteger),
    _required("answered", BigInteger),
)

# The remarks on a pull request, each with the dispatch that passed it on.
feedback = Table(
    "feedback",
    metadata,
    Column("implementation_id", Id, ForeignKey("implementations.id"), primary_key=True),
    Column("remark_id", Text, primary_key=True),
    _required("dispatch_id", Id, ForeignKey("dispatches.id")),
)

follow_ups = Table(
    "follow_ups",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    _required("dispatch_id", Id, ForeignKey("dispatches.id")),
    _required("noticed_at", Time),
    _required("key", Text),  # the one that its task will get
    _required("task", Text),
    Index("one_follow_up_per_key", "key", unique=True),
    sqlite_autoincrement=True,
)

# It has one row while the whole ledger is paused.
ledger_pause = Table(
    "ledger_pause",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _required("paused_at", Time),
)

# One row for each clock that has opened the ledger: a machine in one boot, or a container.
clocks = Table(
    "clocks",
    metadata,
    Column("machine", Text, primary_key=True),
    Column("boot", Text, primary_key=True),
    _required("lead_seconds", Double),  # how far the wall clock is ahead of the monotonic one
    _required("read_at", Time),
    Column("woke_at", Time),  # when it was last found to have slept
    _required("slept_seconds", Double),  # and for how long
)

# It has one row once a process has had OS_SDLC_NOTIFY.
listener = Table(
    "listener",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _required("seen_at", Time),
)

# Those that wait for a process that can deliver them.
notifications = Table(
    "notifications",
    metadata,
    Column("id", Id, primary_key=True),
    _required("implementation_id", Id, ForeignKey("implementations.id")),
    Column("dispatch_id", Id, ForeignKey("dispatches.id")),  # the one that needs a person
    _required("event", Text),
    _required("created_at", Time),
    Column("detail", Text),
    sqlite_autoincrement=True,
)
