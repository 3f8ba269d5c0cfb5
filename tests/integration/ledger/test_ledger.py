"""Finding the ledger, its schema, and what happens when it can't be used."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect

from os_sdlc.ledger import schema
from os_sdlc.ledger.connection import REVISIONS
from os_sdlc.ledger.location import locate
from os_sdlc.ledger.sqlite import Sqlite
from os_sdlc.ledger.upgrade import MIGRATIONS
from os_sdlc.system.locks import exclusively
from tests.support.programs import EXECUTABLE, unshare
from tests.support.project import Project

VERSION_TABLE = {"sqlite": "alembic_version", "postgres": "os_sdlc_version"}


def ledger_seen_from(directory):
    return locate(None, str(directory)).address


def test_every_worktree_subfolder_and_symlink_finds_the_one_ledger(project, tmp_path):
    linked, nested = tmp_path / "linked", project.root / "trees/nested"
    project.git("worktree", "add", linked)
    project.git("worktree", "add", nested, cwd=linked)
    (deep := linked / "a/b").mkdir(parents=True)
    (linked / ".os-sdlc/maps").mkdir(parents=True)
    (tmp_path / "link").symlink_to(deep)
    found = {
        ledger_seen_from(each) for each in (project.root, linked, nested, deep, tmp_path / "link")
    }
    assert found == {str(project.root / ".os-sdlc/ledger.db")}


def test_the_worktrees_of_a_bare_repository_share_a_ledger(project, tmp_path):
    project.git("clone", "--bare", ".", bare := tmp_path / "shop.git")
    for name in "ab":
        project.git("worktree", "add", tmp_path / name, cwd=bare)
    assert {ledger_seen_from(tmp_path / name) for name in "ab"} == {f"{bare}/.os-sdlc/ledger.db"}


def test_a_submodule_and_its_worktrees_have_a_ledger_of_their_own(project, tmp_path):
    library = Project(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "lib")
    project.git("worktree", "add", tmp_path / "tree", cwd=project.root / "lib")
    found = {ledger_seen_from(each) for each in (project.root / "lib", tmp_path / "tree")}
    assert found == {f"{project.root}/lib/.os-sdlc/ledger.db"}


def test_outside_git_it_is_the_nearest_above_else_here(tmp_path):
    (inner := tmp_path / "a/b").mkdir(parents=True)
    assert ledger_seen_from(inner) == f"{inner}/.os-sdlc/ledger.db"
    (tmp_path / "a/.os-sdlc").mkdir()
    assert ledger_seen_from(inner) == f"{tmp_path}/a/.os-sdlc/ledger.db"


def test_db_overrides_it_and_printed_commands_still_reach_it(project, tmp_path, monkeypatch):
    path = tmp_path / "my ledger.db"
    assert project.run("--db", path, "start", "Task").status == 0
    prompt = project.steps("--db", f"sqlite:///{path}")[0]["prompt"]
    assert "# Dispatch 1" in project.paste(prompt.split("`")[1]).out
    monkeypatch.setenv("OS_SDLC_DB", str(path))
    assert project.rows()[0]["activity"] == "working"
    assert not (project.root / ".os-sdlc").exists()
    assert project.error("status", "--db", "mysql://x/y")["code"] == "bad_ledger_address"


def test_the_state_stays_out_of_git(project):
    project.ok("subagent-start", project.begin())
    project.run("gate", "--", "true")
    assert project.git("status", "--porcelain") == ""


def test_the_known_revisions_are_the_migrations():
    found = [script.revision for script in ScriptDirectory(str(MIGRATIONS)).walk_revisions()]
    assert tuple(reversed(found)) == REVISIONS


def test_the_migrations_produce_the_declared_schema(project, each_database):
    project.start()
    with project.ledger() as ledger, ledger.sqlalchemy() as connection:
        options = {"version_table": VERSION_TABLE[each_database]}
        found = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(found, schema.metadata) == []
        if each_database == "sqlite":  # Alembic compares neither checks nor partial indexes
            for table in schema.metadata.tables.values():
                checks = [each for each in table.constraints if isinstance(each, CheckConstraint)]
                stored = inspect(connection).get_check_constraints(table.name)
                assert {each["sqltext"] for each in stored} == {
                    str(each.sqltext) for each in checks
                }
                assert {
                    each["name"]: str(each["dialect_options"].get("sqlite_where"))
                    for each in inspect(connection).get_indexes(table.name)
                } == {
                    each.name: str(each.dialect_options["sqlite"]["where"])
                    for each in table.indexes
                }


@pytest.mark.parametrize(
    "change",
    [
        "state = 'lost'",
        "state = 'failed', reason = 'cancelled' WHERE id = 1",
        "verdict = 'error' WHERE id = 1",
        "state = 'pending' WHERE id = 1",
        "visit = 1",
    ],
)
def test_the_schema_refuses_what_the_rules_forbid(project, each_database, change):
    project.stop(project.begin(), "again")
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        project.sql(f"UPDATE dispatches SET {change}")


def test_no_statement_of_a_step_or_a_report_reads_through_the_history(project, monkeypatch):
    statements = {}
    execute = Sqlite.execute

    def recorded(driver, sql, parameters):
        statements[sql] = [
            row[3] for row in execute(driver, f"EXPLAIN QUERY PLAN {sql}", parameters)
        ]
        return execute(driver, sql, parameters)

    monkeypatch.setattr(Sqlite, "execute", recorded)
    project.ok("subagent-start", project.begin(), "--agent-id", "a1")
    stop = '{"hook_event_name": "%s", "session_id": "s", "agent_id": "%s", "background_tasks": []}'
    project.run("hook", "claude", stdin=stop % ("SubagentStop", "a1"))
    project.run("hook", "claude", stdin=stop % ("Stop", ""))
    project.stop(project.begin())
    project.steps("--limit", 5)
    project.rows()
    project.ok("report")
    partial = {
        index.name
        for table in schema.metadata.tables.values()
        for index in table.indexes
        if index.dialect_options["sqlite"]["where"] is not None
    }
    scans = {
        (step, sql) for sql, plan in statements.items() for step in plan if step.startswith("SCAN")
    }
    assert len(statements) > 20
    small_tables = (
        "ROW",
        "alembic_version",
        "ledger_pause",
        "line",
        "unheeded",
        "red_bases",
        "entry",
        "follow_ups",  # the report lists those of any age that nobody has started
    )
    assert [each for each in scans if each[0].split()[-1] not in {*partial, *small_tables}] == []


def settle(project):
    return project.error("subagent-stop", 1, "--verdict", "done", "--content", "Work.")


def test_a_locked_ledger_says_so_and_loses_nothing(project, monkeypatch):
    project.begin()
    monkeypatch.setenv("OS_SDLC_LOCK_TIMEOUT", "0.05")
    with closing(sqlite3.connect(".os-sdlc/ledger.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert settle(project)["code"] == "ledger_locked"
    with exclusively(".os-sdlc/ledger.db-lock", 5):
        assert settle(project)["code"] == "ledger_locked"
    monkeypatch.delenv("OS_SDLC_LOCK_TIMEOUT")
    assert project.stop(1, content="Work.")["accepted"] is True


@pytest.mark.parametrize("damage", ["garbage", "truncated", "another's"])
def test_a_damaged_ledger_is_left_untouched_and_the_remedy_works(project, damage):
    project.begin()
    path = project.root / ".os-sdlc/ledger.db"
    path.write_bytes(
        {"garbage": b"junk" * 999, "truncated": path.read_bytes()[:5000]}.get(damage, b"")
    )
    if damage == "another's":
        with closing(sqlite3.connect(path)) as other:
            other.executescript("PRAGMA journal_mode=WAL; CREATE TABLE orders (id)")
    before = path.read_bytes()
    error = settle(project)
    assert (error["code"], path.read_bytes()) == ("ledger_corrupt", before)
    project.paste(error["remedy"].rpartition(": ")[2])
    assert project.start() == 1


def test_a_ledger_from_a_newer_release_is_refused(project, each_database):
    project.begin()
    project.sql(f"UPDATE {VERSION_TABLE[each_database]} SET version_num = '9999'")
    assert settle(project)["code"] == project.error("start", "Task")["code"] == "ledger_too_new"


def test_a_full_disk_settles_nothing(project):
    project.begin()
    size = os.path.getsize(".os-sdlc/ledger.db")
    result = project.call(
        *(
            "subagent-stop",
            1,
            "--verdict",
            "done",
            "--json",
            "--file",
            project.write("h", "x" * 10**6),
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert (result.json["error"]["code"], project.ending(1)) == ("ledger_full", "running")


def test_a_read_only_sandbox_can_read_and_is_told_the_way_out(project):
    project.begin()
    project.expire(project.begin())
    sandbox = (
        f"{' '.join(unshare('m'))} sh -c 'mount -o bind,ro .os-sdlc .os-sdlc && {EXECUTABLE} %s'"
    )
    assert "# Dispatch 1" in project.paste(sandbox % "brief 1").out
    for line in ("subagent-start 1", "subagent-stop 1 --verdict done --content x"):
        error = project.paste(sandbox % f"{line} --json").json["error"]
        assert error["code"] == "ledger_read_only"
        assert "--add-dir" in error["remedy"]
        assert "`verdict:` line" in error["remedy"]
    assert project.paste(sandbox % "gate -- true").status == 0
    assert project.ending(1) == "done"  # from the file that it saved in its temporary folder


def test_a_copy_of_the_file_is_a_whole_ledger(project, tmp_path):
    project.stop(project.begin(), "again")
    copy = shutil.copy(".os-sdlc/ledger.db", tmp_path / "backup.db")
    assert project.steps("--db", copy)[0]["dispatch_id"] == 2
