"""Whatever libpq takes works, beside other applications."""

import os
import socket
import tempfile
from urllib.parse import quote

import psycopg
import pytest

from tests.support import postgres
from tests.support.programs import missing

LOGIN = f"team:{postgres.PASSWORD}"


def execute(url, statement):
    with psycopg.connect(url, options="") as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchall()


@pytest.mark.parametrize(
    "theirs",
    [
        "CREATE TABLE alembic_version AS SELECT 'ae1027a6acf' AS version_num",
        "CREATE TABLE alembic_version AS SELECT '0001' AS version_num",
        "CREATE TABLE events AS SELECT 'a party' AS name",
    ],
)
def test_another_applications_tables_are_left_alone(project, url, theirs):
    execute(url, theirs)
    read = f"SELECT * FROM {theirs.split()[2]}"
    before = execute(url, read)
    project.stop(project.begin())
    assert project.ok("stats")["maps"][0]["visits"] == 1
    assert project.steps("--limit", 1, project.start())
    assert execute(url, read) == before


def test_an_application_that_comes_later_finds_alembics_table_free(project, url):
    project.start()
    execute(url, "CREATE TABLE alembic_version AS SELECT 'ae1027a6acf' AS version_num")
    assert len(project.rows()) == 1


def test_pgoptions_apply_and_a_missing_schema_is_named(project, url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c search_path=team_a -c lock_timeout=7s -c DateStyle=German")
    error = project.error("status")
    assert (error["code"], "team_a" in error["message"]) == ("bad_ledger_address", True)
    execute(url, "CREATE SCHEMA team_a")
    project.begin()
    assert execute(url, "SELECT count(*) FROM team_a.dispatches") == [(1,)]
    assert project.sql("SELECT current_setting('lock_timeout')") == [("7s",)]
    monkeypatch.delenv("PGOPTIONS")
    assert project.rows() == []


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://{login}@127.0.0.1:{closed},127.0.0.1:{port}/{name}",
        "postgresql://{login}@/{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}",
        "postgresql+psycopg://{login}@/{name}?host=127.0.0.1:{closed}&host=127.0.0.1:{port}",
        "postgres://127.0.0.1:{port}/{name}?user=team&password={password}&application_name=a@b",
        "postgresql://{login}@127.0.0.1:{port}/{name}?options=-c+statement_timeout%3D9s",
        "host=127.0.0.1 port={port} dbname={name} user=team password='{password}'",
        "keepalives=1 host=127.0.0.1 port={port} dbname={name} user=team password='{password}'",
    ],
)
def test_each_spelling_reaches_the_ledger(project, url, postgres_server, form):
    project.start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = form.format(
            login=LOGIN,
            password=postgres.PASSWORD,
            closed=closed.getsockname()[1],
            port=postgres_server.port,
            name=url.rpartition("/")[2],
        )
        result = project.run("next-step", "--db", address)
    assert "dispatch 1" in result.out, result.err
    assert postgres.PASSWORD not in result.out


def test_a_socket_folder_works_as_the_host(project, monkeypatch):
    if not postgres.find_programs():
        missing("PostgreSQL")
    folder = os.open(tempfile.gettempdir(), os.O_RDONLY)
    short = f"/proc/{os.getpid()}/fd/{folder}"  # a socket's path may be only 107 bytes long
    with postgres.Server(sockets=".") as server:
        name = server.new_database().rpartition("/")[2]
        [data] = (each for each in os.listdir(short) if each.startswith("postgres-"))
        host = quote(f"{short}/{data}/data", "")
        monkeypatch.setenv("OS_SDLC_DB", f"postgresql://{LOGIN}@{host}:{server.port}/{name}")
        project.start()
        assert project.sql("SELECT inet_server_addr()") == [(None,)]
    os.close(folder)
