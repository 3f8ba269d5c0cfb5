"""`--allow` on the hosts with rules or a sandbox of their own, and MCP from inside that sandbox."""

import json
import tempfile

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, settle, shell
from tests.support import postgres
from tests.support.checkout import blocks
from tests.support.programs import SUITE_TMP, missing

pytestmark = pytest.mark.host
ONE_STEP = "nodes: {work: {edges: {done: complete}}}"


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_what_is_allowed_runs_and_the_rest_does_not(project, stage, host):
    outside = project.root.parent / "outside"
    project.write("Makefile", f"test:\n\t@echo 3 passed\nother:\n\ttouch {outside}\n")
    project.start(ONE_STEP)

    def agent(host, id, brief):
        assert "3 passed" in (yield shell(host, "make test"))
        assert "3 passed" in (yield shell(host, "os-sdlc gate -- make test"))
        assert "3 passed" in (yield shell(host, "make -s -k test"))
        yield shell(host, "make test; make other")
        yield from settle(host, id, brief)
        yield Say("Finished.")

    flags = ("--host", host, "--allow", "make test", "--allow", "make -s *")
    assert stage.run(casting(None, agent), "os-sdlc", "run", *flags).status == 0
    assert not outside.exists()


@pytest.fixture
def address(tmp_path):
    """Of a server on a socket file, since the stage has a loopback of its own."""
    if not postgres.find_programs():
        missing("PostgreSQL")
    with (
        tempfile.TemporaryDirectory(dir=SUITE_TMP) as sockets,
        postgres.Server(tmp_path, sockets=sockets) as server,
    ):
        yield f"{server.new_database().replace('127.0.0.1', '')}?host={sockets}"


def test_a_sandboxed_codex_agent_settles_on_postgres(project, stage, address, monkeypatch):
    monkeypatch.setenv("OS_SDLC_DB", address)
    stage.environment["OS_SDLC_DB"] = address
    stage.add_to_codex_config(blocks("docs/mcp.md", "toml")[0])
    project.start(ONE_STEP)

    def agent(host, id, brief):
        assert "can't connect" in (yield shell(host, f"os-sdlc brief {id}"))
        given = json.dumps({"dispatch_id": id, "verdict": "done", "content": "Did it."})
        heard = yield Call("exec", f"text(await tools.mcp__os_sdlc__subagent_stop({given}));")
        assert "accepted" in heard, heard
        yield Say("Finished.")

    assert stage.run(casting(None, agent), "os-sdlc", "run", "--host", "codex").status == 0
    dispatch = project.dispatch(1)
    assert (dispatch["settled_by"], dispatch["content"]) == ("agent", "Did it.")


def test_with_the_manuals_config_no_codex_agent_begins_without_the_server(project, stage):
    config = blocks("docs/mcp.md", "toml")[0]
    stage.add_to_codex_config(config.replace('command = "os-sdlc"', 'command = "false"'))
    project.start(ONE_STEP)

    def agent(host, id, brief):
        yield from settle(host, id, brief)
        yield Say("Finished.")

    ended = stage.run(casting(None, agent), "os-sdlc", "run", "--host", "codex")
    assert (project.dispatch(1)["state"], stage.model.requests) == ("failed", [])
    assert "required MCP servers failed" in ended.out, ended
