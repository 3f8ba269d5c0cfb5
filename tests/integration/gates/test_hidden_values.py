"""A value from an included file is hidden wherever output is logged or stored."""

import pytest

from os_sdlc.system.logs import Hider

KEY, HOME_PAGE = "k7Qp2Lw9Zx4Vb8Nm3Rt6", "http://localhost:8000/api"
LABEL = "[a value from .env]"
MAP = """
nodes:
  check: {run: cat .env; printf k7Qp, edges: {pass: work}}
  work: {edges: {done: complete}}
"""


@pytest.fixture
def env_file(project):
    project.write(".gitignore", ".env\n"), project.write(".worktreeinclude", ".env\n")
    project.write("README", HOME_PAGE)
    project.commit()
    return project.write(".env", f"KEY={KEY}\nURL={HOME_PAGE}\nDATA={project.root}\n")


def files_with(project, text):
    ours = (each for each in (project.root / ".os-sdlc").rglob("*") if each.is_file())
    return {each.name for each in ours if text.encode() in each.read_bytes()}


@pytest.mark.usefixtures("env_file")
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_what_a_check_prints_is_hidden_unless_it_is_no_secret(project, flags):
    project.run("gate", "--dispatch", project.begin(MAP, *flags))
    printed = f"KEY={LABEL}\nURL={HOME_PAGE}\nDATA={project.root}\nk7Qp"
    assert (project.root / ".os-sdlc/logs/gate-1.log").read_text() == printed
    assert printed in project.ok("handoff", 1)["content"]
    assert files_with(project, KEY) <= {".env"}


def test_handoffs_late_or_not_hide_what_the_file_holds_by_then(project, env_file):
    id = project.begin()
    env_file.write_text(f"KEY={KEY[::-1]}")
    project.stop(id, content=f"I used {KEY[::-1]}.")
    for _ in range(2):
        project.stop(id, content=f"Or was it {KEY[::-1]}?")
    kept = project.ok("handoff", id)
    assert (kept["content"], kept["late_content"]) == (f"I used {LABEL}.", f"Or was it {LABEL}?")
    assert project.sql("SELECT count(*) FROM events WHERE content LIKE 'Or was%'") == [(1,)]
    assert files_with(project, KEY[::-1]) == set()


@pytest.mark.usefixtures("env_file")
def test_whoever_runs_a_gate_gets_its_output_exactly(project):
    project.start()
    assert project.run("gate", "--", "echo", KEY).out == f"{KEY}\n"
    assert files_with(project, KEY) == set()


@pytest.mark.usefixtures("env_file")
def test_logs_hides_it_in_a_file_that_we_did_not_write(project):
    project.ok("subagent-start", project.begin())
    project.sql(
        "UPDATE dispatches SET log_path = :path", path=str(project.write("log", f"{KEY}\n"))
    )
    assert LABEL in project.run("logs", 1).out


def test_a_value_is_hidden_however_the_output_is_split():
    labels = {"abcab": "<1>", "x:abcab@é": "<2>"}
    output = "abcab x:abcab@é x:abcab! abc".encode() + b"\xff ab"
    for size in range(1, len(output) + 1):
        hider = Hider(labels)
        pieces = [hider.take(output[at : at + size]) for at in range(0, len(output), size)]
        assert b"".join([*pieces, hider.rest()]) == b"<1> <2> x:<1>! abc\xff ab"
