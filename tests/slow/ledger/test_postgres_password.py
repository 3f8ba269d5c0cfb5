"""What we start reaches the ledger, and is never given its password."""

import os
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from os_sdlc.ledger.postgres import parameters_of
from os_sdlc.system.postgres_login import without_password
from tests.support.postgres import PASSWORD, find_programs
from tests.support.programs import eventually
from tests.support.project import finish

MAP = """
nodes:
  work: {edges: {done: check}}
  check: {run: 'env > "$HOME/env-check"', edges: {pass: complete}}
"""
AGENT = """
env > "$HOME/env-agent"; ps -ww -o args= -p $PPID --ppid $PPID > "$HOME/ps"
os-sdlc subagent-stop $OS_SDLC_DISPATCH --verdict done --content Done.
"""
ODD = "a:b\\c@d"


def reaches(environment, address):
    command = [find_programs() / "psql", "-w", "-c", "SELECT 1", address]
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


@pytest.mark.parametrize("by_flag", [False, True], ids=["variable", "flag"])
@pytest.mark.parametrize("in_url", [False, True], ids=["PGPASSWORD", "url"])
def test_no_step_has_it_and_an_agent_still_settles(project, url, monkeypatch, in_url, by_flag):
    home = Path.home()
    project.write(".git/hooks/post-checkout", '#!/bin/sh\nenv > "$HOME/env-hook"').chmod(0o755)
    project.start(MAP, "--prepare", 'env > "$HOME/env-prepare"')
    address = url if in_url else url.replace(f":{PASSWORD}", "")
    monkeypatch.setenv("PGPASSWORD", "" if in_url else PASSWORD)
    monkeypatch.setenv("OS_SDLC_DB", "" if by_flag else address)
    monkeypatch.setenv("OS_SDLC_NOTIFY", 'env > "$HOME/e"; mv "$HOME/e" "$HOME/env-notify"')
    flag = ("--db", address) if by_flag else ()
    result = project.call("run", *flag, "--agent-command", AGENT)
    assert result.status == 0, result
    eventually((home / "env-notify").exists)
    for name in ("hook", "prepare", "agent", "check", "notify"):
        seen = (home / f"env-{name}").read_text()
        assert (name, "HOME=" in seen, PASSWORD in seen) == (name, True, False)
    listed = (home / "ps").read_text()
    assert ("os-sdlc run" in listed, PASSWORD in listed) == (True, False)


def test_a_gates_command_lacks_it_too(project, url):
    printed = finish(project.spawn("gate", f"--db={url}", "--", "env")).out
    assert ("PGPASSFILE=" in printed, PASSWORD in printed) == (True, False)


@pytest.fixture(scope="module")
def _two_users(postgres_server):
    postgres_server.administer(f"CREATE ROLE odd LOGIN PASSWORD '{ODD}'")


@pytest.mark.usefixtures("_two_users")
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://odd:{encoded}@127.0.0.1:{port}/postgres",
        "postgresql://odd:{encoded}@127.0.0.1:{port}/postgres?passfile=/none",
        "postgresql://odd:{encoded}@127.0.0.1:{port},127.0.0.1:{port}/postgres",
        "postgresql:///postgres?hostaddr=127.0.0.1&port={port}&password={encoded}&user=odd",
        "postgresql://odd:{encoded}@/postgres?service=ledger",
        "host=127.0.0.1 port={port} dbname=postgres user=odd password='{escaped}'",
    ],
)
@pytest.mark.parametrize("theirs", ["file", "variable"])
def test_each_spelling_works_and_so_does_the_persons_own_login(postgres_server, form, theirs):
    port, home = postgres_server.port, Path.home()
    (home / ".pg_service.conf").write_text(f"[ledger]\nhost=127.0.0.1\nport={port}\n")
    address = form.format(encoded=quote(ODD, ""), escaped=ODD.replace("\\", "\\\\"), port=port)
    given = {**os.environ, "OS_SDLC_DB": address}
    if theirs == "file":
        (home / ".pgpass").touch(0o600)
        (home / ".pgpass").write_text(f"*:*:*:*:{PASSWORD}")
    else:
        given["PGPASSWORD"] = PASSWORD
    childs = without_password(given)
    assert not any(each in str(childs) for each in (PASSWORD, "c@d", "c%40d"))
    assert reaches(childs, childs["OS_SDLC_DB"])
    assert reaches(childs, f"postgresql://team@127.0.0.1:{port}/postgres")
    assert not reaches(os.environ, childs["OS_SDLC_DB"])
    assert without_password(given) == childs  # one file, however many children


def test_a_keys_password_reaches_our_own_commands(monkeypatch):
    childs = without_password({"OS_SDLC_DB": "postgresql://db/ledger?sslpassword=for%20the%20key"})
    assert childs["OS_SDLC_DB"] == "postgresql://db/ledger"
    monkeypatch.setenv("PGPASSFILE", childs["PGPASSFILE"])
    assert parameters_of(childs["OS_SDLC_DB"])["sslpassword"] == "for the key"


def test_with_a_sqlite_ledger_a_projects_own_password_is_left(project):
    assert "PGPASSWORD=ours" in project.call("gate", "--", "env", env={"PGPASSWORD": "ours"}).out


@pytest.mark.parametrize("given_in", ["OS_SDLC_DB", "PGPASSWORD"])
def test_the_git_hooks_of_a_landing_do_not_get_it(url, shop, monkeypatch, tmp_path, given_in):
    if given_in == "PGPASSWORD":
        monkeypatch.setenv("OS_SDLC_DB", url.replace(f":{PASSWORD}", ""))
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
    id = shop.task({"a": ""})
    shop.hook("pre-commit", f"env > {tmp_path}/seen")
    shop.land(id)
    seen = (tmp_path / "seen").read_text()
    assert ("OS_SDLC_DB=" in seen, PASSWORD in seen) == (True, False)
