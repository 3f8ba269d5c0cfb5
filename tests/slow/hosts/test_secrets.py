"""A night is given three marked secrets, and none of them turns up anywhere."""

import os
import subprocess
import tempfile
from pathlib import Path
from secrets import token_hex
from urllib.parse import quote

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, shell
from tests.support import postgres
from tests.support.browser import serve
from tests.support.programs import missing

pytestmark = [pytest.mark.host, pytest.mark.postgres]

MAP = """
nodes:
  work: {host: codex, agent: programmer, edges: {done: check}}
  check: {run: env; cat .env, edges: {pass: review}}
  review: {host: claude, edges: {done: land}}
  land: {land: env; cat .env, edges: {pass: complete}}
"""
AGENT = """
name = "programmer"
description = "x"
developer_instructions = "Work."
mcp_servers.tracker = {{command = "true", env = {{TRACKER_TOKEN = "{token}"}}}}
"""


@pytest.fixture
def server_and_socket():
    """The hosts have a network of their own, so the ledger is reached by a socket file."""
    if not postgres.find_programs():
        missing("PostgreSQL")
    folder = os.open(tempfile.gettempdir(), os.O_RDONLY)
    short = f"/proc/{os.getpid()}/fd/{folder}"  # a socket's path may be only 107 bytes long
    with postgres.Server(sockets=".") as server:
        [data] = (each for each in os.listdir(short) if each.startswith("postgres-"))
        yield server, quote(f"{short}/{data}/data", "")
    os.close(folder)


def printed_by(*command):
    return subprocess.run(command, capture_output=True, errors="replace", check=True).stdout


def test_no_secret_reaches_ps_the_ledger_a_brief_a_log_the_page_or_a_commit(
    project, stage, server_and_socket, monkeypatch
):
    marks = {name: token_hex(12) for name in ("password", "token", "env")}
    server, socket = server_and_socket
    monkeypatch.setenv("OS_SDLC_DB", url := server.new_database())
    server.administer(f"CREATE ROLE night LOGIN PASSWORD '{marks['password']}' IN ROLE team")
    login, name = f"night:{marks['password']}", url.rpartition("/")[2]
    stage.environment["OS_SDLC_DB"] = f"postgresql://{login}@{socket}:{server.port}/{name}"
    project.write(Path.home() / ".codex/agents/programmer.toml", AGENT.format(**marks))
    project.write(".gitignore", ".env\n"), project.write(".worktreeinclude", ".env\n")
    project.commit()
    project.write(".env", f"PAYMENTS_KEY={marks['env']}\n")
    project.start(MAP, "--worktree")
    listings, briefs = [], []

    def agent(host, id, brief):
        briefs.append(brief)
        edit = "; echo done > export.txt" * (host == "codex")
        seen = yield shell(host, f"env; cat .env{edit}")
        assert marks["env"] in seen
        listings.append(printed_by("ps", "-e", "-ww", "-o", "args"))
        yield Say(f"I saw:\n{seen}\n```commit\nUse {marks['env']}\n```\nverdict: done")

    flags = ("--db", stage.environment["OS_SDLC_DB"], "--allow-all")
    result = stage.run(casting(None, agent), "os-sdlc", "run", *flags)
    assert result.status == 0, result
    site, label = serve(project), "[a value from .env]"
    paths = ("/", "/implementations/1", "/implementations/1/log")
    # Each with words that show that it was really looked at.
    places = {
        "ps": (listings, "--db postgresql://night@"),
        "the ledger": ([printed_by(postgres.find_programs() / "pg_dump", url)], label),
        "a brief": (briefs, label),
        "a log": ([each.read_text() for each in project.root.glob(".os-sdlc/logs/*")], label),
        "the page": ([site.get(path).text for path in paths], label),
        "a commit": ([project.git("log", "--all", "--patch")], label),
        "what run printed": ([result.out, result.err], "landed"),
    }
    for place, (texts, sign) in places.items():
        text = "\n".join(texts)
        found = [name for name, mark in marks.items() if mark in text]
        assert (place, sign in text, found) == (place, True, [])
