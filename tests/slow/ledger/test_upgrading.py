"""A ledger that an earlier release wrote opens whole."""

import os
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from os_sdlc.ledger import connection, events, schema, upgrade
from os_sdlc.ledger.postgres import MIGRATION_LOCK
from tests.support.commands import DONE
from tests.support.landing import until
from tests.support.maps import REVIEW, SIMPLE
from tests.support.project import finish
from tests.support.released import FORMATS, Release

CHECKED = "nodes: {a: {edges: {done: b}}, b: {run: 'echo fine', edges: {pass: complete}}}"
# Two of its routes read "a -> b -> c", and one leaves a node whose branch has settled.
ARROWS = """
defaults: {max_visits: 1}
nodes:
  a: {run: 'true', edges: {pass: b -> c}}
  b -> c: {parallel: {x -> y: {run: 'true'}}, edges: {pass: a -> b, error: ask}}
  a -> b: {run: 'true', edges: {pass: c}}
  c: {edges: {done: b -> c}}
  ask: {ask: Well, edges: {fine: complete}}
"""
LATER_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "later", "{head}"

def upgrade():
    {body}
"""
WAITS_OR_LOCKS_OUT = """
    SELECT pid FROM pg_locks
    WHERE (NOT granted OR mode = 'AccessExclusiveLock')
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
REBUILD = """for name in ("maps", "implementations", "dispatches"):
        with op.batch_alter_table(name, recreate="always") as table:
            table.add_column(sa.Column("added", sa.Text()))"""


@pytest.fixture(scope="module", params=FORMATS)
def release(request, tmp_path_factory):
    return Release(FORMATS[request.param], tmp_path_factory.mktemp("release"))


def populate(release, project):
    """A row in every table, and a task in every state."""
    for map, *flags in ((CHECKED, "--worktree"), (SIMPLE,), (REVIEW,), (SIMPLE, "--worktree")):
        release.ok("start", "Zoë's 任务", "--map", project.write("../map.yaml", map), *flags)
    release.ok("run", 1, "--agent-command", DONE)
    release.ok("next-step")
    release.ok("subagent-stop", 3, "--content", "")
    release.ok("subagent-stop", 3, "--verdict", "done", "--content", "Late, but whole.")
    release.ok("subagent-start", 4, "--agent-id", "a1")
    release.ok("cancel", 4)
    return [release.ok("implementation-status", id) for id in (1, 2, 3, 4)]


def assert_holds(new, old):
    """Everything that the release showed is still there."""
    if isinstance(old, dict):
        for key in old.keys() - {"age_seconds", "commands", "background"}:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def add_migration(monkeypatch, tmp_path, body):
    folder = shutil.copytree(upgrade.MIGRATIONS, tmp_path / "migrations")
    text = LATER_MIGRATION.format(head=connection.REVISIONS[-1], body=body)
    (folder / "versions/later.py").write_text(text)
    monkeypatch.setattr(upgrade, "MIGRATIONS", folder)
    monkeypatch.setattr(connection, "REVISIONS", (*connection.REVISIONS, "later"))


def test_a_populated_ledger_opens_whole_and_its_work_goes_on(project, each_database, release):
    histories = populate(release, project)
    assert [finish(each).status for each in [project.spawn("status") for _ in range(3)]] == [0] * 3
    assert_holds([project.history(id) for id in (1, 2, 3, 4)], histories)
    for table in ("maps", "implementations", "dispatches", "events", "bindings", "gates"):
        assert project.sql(f"SELECT count(*) FROM {table}") != [(0,)]
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        project.sql("DELETE FROM implementations WHERE id = 1")

    project.ok("resume", 2, "--accept", 3)
    project.ok("release", 1, 4)
    project.ok("resume", 4)
    project.ok("run", 4, "--agent-command", DONE)
    assert [project.history(id)["action"] for id in (2, 4)] == ["complete"] * 2
    assert project.start() == 5
    assert "newer release" in release.run("status").stderr


@pytest.mark.postgres
def test_a_migration_under_way_is_not_taken_for_an_earlier_runner(project, url, release):
    release.ok("start", "Task", "--map", project.write("../map.yaml", SIMPLE))
    with psycopg.connect(os.environ["OS_SDLC_DB"]) as migrating:
        migrating.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        second = project.spawn("status")
        until(lambda: migrating.execute(WAITS_OR_LOCKS_OUT).fetchall())
        migrating.execute("SELECT * FROM events")
    assert finish(second).status == 0


def test_old_rows_get_their_workers_and_routes(project, each_database, release):
    release.ok("start", "Task", "--map", project.write("../map.yaml", ARROWS))
    release.ok("run", "--agent-command", DONE)
    with project.ledger() as ledger, ledger.reading() as tx:
        assert events.routes(tx, 1) == [
            ("a", "pass", "b -> c"),
            ("b -> c", "pass", "a -> b"),
            ("a -> b", "pass", "c"),
            ("c", "done", "b -> c"),
            ("b -> c", "error", "ask"),
        ]
    workers = [worker for (worker,) in project.sql("SELECT worker FROM dispatches ORDER BY id")]
    assert workers == ["command", "command", "command", "agent", None, "person"]
    assert project.sql("SELECT count(from_node), count(to_node) FROM events") == [(5, 5)]
    project.sql("UPDATE dispatches SET kind = 'new'")


def test_a_rebuilt_table_keeps_its_long_texts_last_and_reuses_no_id(project, release):
    release.ok("start", "Task", "--map", project.write("../map.yaml", SIMPLE))
    release.ok("next-step")
    with closing(sqlite3.connect(".os-sdlc/ledger.db")) as db, db:
        db.executescript("DELETE FROM events; DELETE FROM dispatches")
    assert [step["dispatch_id"] for step in project.steps()] == [2]
    for table in (schema.dispatches, schema.events):
        stored = project.sql("SELECT name FROM pragma_table_info(:name)", name=table.name)
        assert [name for (name,) in stored] == table.columns.keys()


def test_a_ledger_that_was_moved_before_its_upgrade_follows(project, release, monkeypatch):
    populate(release, project)
    project.root = project.root.rename(project.root.with_name("renamed"))
    monkeypatch.chdir(project.root)
    directories = [project.history(id)["directory"] for id in (1, 2)]
    assert directories == [f"{project.root}/.os-sdlc/worktrees/1", str(project.root)]
    assert project.ok("release", 1)["implementations"][0]["released"]
    project.git("clean", "-fdx")
    assert len(project.history(2)["dispatches"]) == 2


def test_a_copy_that_held_only_queued_tasks_leaves_the_original_alone(
    project, release, monkeypatch
):
    release.ok("start", "Task", "--map", project.write("../map.yaml", SIMPLE))
    copy = shutil.copytree(project.root, project.root.with_name("copy"), symlinks=True)
    monkeypatch.chdir(copy)
    assert project.history()["directory"] == str(copy)


def test_a_worktree_that_was_released_from_a_ledger_elsewhere_is_restored(
    project, release, monkeypatch, tmp_path
):
    monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "team.db"))
    for line in (("start", "Task", "--worktree"), ("cancel", 1), ("release", 1)):
        release.ok(*line)
    assert project.ok("resume", 1)["implementations"][0]["directory"] in project.git(
        "worktree", "list"
    )


def test_a_migration_can_rebuild_the_tables_that_others_point_at(
    project, release, monkeypatch, tmp_path
):
    histories = populate(release, project)
    add_migration(monkeypatch, tmp_path, REBUILD)
    assert_holds([project.history(id) for id in (1, 2, 3, 4)], histories)
    assert project.sql("SELECT count(added) FROM dispatches") == [(0,)]
    assert project.sql("SELECT * FROM pragma_foreign_key_check") == []


def test_a_migration_that_breaks_a_key_is_undone(project, monkeypatch, tmp_path):
    project.begin()
    with monkeypatch.context() as later:
        add_migration(later, tmp_path, 'op.execute("DELETE FROM implementations")')
        assert "would break its rows" in project.error("status")["message"]
    assert project.ending(1) == "running"


def test_rows_that_were_deleted_by_hand_lock_nobody_out(project, release):
    populate(release, project)
    with closing(sqlite3.connect(".os-sdlc/ledger.db")) as db, db:
        db.execute("DELETE FROM implementations WHERE id = 4")
    assert {row["implementation_id"] for row in project.rows()} == {1, 2, 3}
