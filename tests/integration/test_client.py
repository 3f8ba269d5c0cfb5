"""The Python API."""

import inspect
import io
import json
import re
import typing

import pytest

import os_sdlc
from os_sdlc import Client, Problem
from os_sdlc.cli.declaring import command_named
from tests.support.checkout import blocks
from tests.support.commands import DONE
from tests.support.landing import WORK
from tests.support.maps import SIMPLE
from tests.support.programs import CHECKOUT
from tests.support.project import python

# What follows `doctor` is for our own front ends.
NAMES = [name for name in vars(Client) if not name.startswith("_")]
METHODS = NAMES[: NAMES.index("doctor") + 1]


def test_the_documented_example_runs(project, each_database):
    exec("".join(blocks("docs/python.md", "python")), {})
    assert project.dispatch(1)["content"] == "The plan."


def test_it_returns_what_json_prints(project):
    client = Client()
    project.stop(project.begin(), "error")
    client.cancel(1)
    for reply, line in (
        (client.next_step(1), ["next-step", 1]),
        (client.handoff(1), ["handoff", 1]),
        (client.cancel(1), ["cancel", 1]),
        (client.stats(all=True), ["stats", "--all"]),
    ):
        assert reply == json.loads(json.dumps(reply)) == project.ok(*line)


def test_it_acts_in_its_directory_and_prints_nothing(project, tmp_path, monkeypatch, capfd):
    project.write("flow.yaml", SIMPLE)
    project.write("task.md", "From a file")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("never read"))
    warnings = []
    client = Client("own.db", project.root, on_warning=warnings.append)
    for _ in range(2):
        assert client.start(file="task.md", map="flow.yaml")["directory"] == str(project.root)
    assert client.gate("sh", "-c", "cat; echo noise; test -e task.md")["exit_status"] == 0
    summary = client.run(jobs=2, agent_command=DONE)
    assert [row["action"] for row in summary["implementations"]] == ["complete"] * 2
    assert ((project.root / "own.db").exists(), len(warnings)) == (True, 1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda client: client.cancel(9), "unknown_implementation"),
        (lambda client: client.subagent_stop(1, verdict="nope", content="x"), "unknown_verdict"),
        (lambda client: client.subagent_stop(1, verdict="done"), "usage"),
        (lambda client: client.subagent_stop(1, content="x" * (9 << 20)), "too_large"),
        (lambda client: client.start(), "usage"),
        (lambda client: client.run(jobs=0), "usage"),
        (lambda client: client.run(jbos="2"), "usage"),
        (lambda client: client.stats(since="soon"), "usage"),
    ],
)
def test_trouble_is_a_problem_with_a_code(project, call, code):
    project.begin()
    with pytest.raises(Problem) as caught:
        call(Client())
    assert (caught.value.code, project.ending(1)) == (code, "running")


@pytest.mark.parametrize("name", METHODS)
def test_each_method_has_its_commands_flags_a_type_and_a_line_in_the_manual(name):
    method = getattr(Client, name)
    flags = {each.written.lstrip("-") for each in command_named(name).parameters if each.is_option}
    keywords = {each.replace("_", "-") for each in inspect.signature(method).parameters}
    spelt_otherwise = {"json", "db", "set", "watch", "f", "format"}
    assert {each for each in flags - keywords if not each.endswith("-args")} <= spelt_otherwise
    reply = typing.get_type_hints(method)["return"]
    assert all(map(typing.is_typeddict, typing.get_args(reply) or [reply]))
    assert re.search(rf"`{name}\(", (CHECKOUT / "docs/python.md").read_text())


def test_the_package_is_typed_and_importing_it_loads_no_client():
    assert (os_sdlc.__all__, (CHECKOUT / "os_sdlc/py.typed").exists()) == (
        ["Client", "Problem", "Report", "__version__"],
        True,
    )
    assert "os_sdlc.api" not in python("-c", "import os_sdlc, sys; print(*sys.modules)").stdout


UNCHANGED = """
import gc, logging, os, resource, signal, sqlite3, sys
from os_sdlc import Client

def state():
    handlers = [signal.getsignal(each) for each in signal.valid_signals()]
    converters = dict(sqlite3.converters), dict(sqlite3.adapters)
    loggers = list(logging.root.handlers), logging.root.level
    limit, mask = resource.getrlimit(resource.RLIMIT_NOFILE), os.umask(0o22)
    places = dict(os.environ), os.getcwd()
    return handlers, converters, loggers, limit, mask, places, gc.get_threshold()

if __name__ == "__main__":
    os.umask(0o22)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for name in ("datetime", "boolean"):
        sqlite3.register_converter(name, lambda stored: "the program's own")
    before, client = state(), Client()
    client.start("Add CSV export", map=sys.argv[1], worktree=True)
    client.run(jobs=64, agent_command="echo a > a; echo Did it.; echo verdict: done")
    assert client.land(1)["implementations"][0]["result"] == "landed"
    assert client.status()["implementations"][0]["landing"] == "landed"
    changed = [each for each in zip(before, state()) if each[0] != each[1]]
    assert not changed, changed
"""


def test_it_changes_nothing_in_its_process(project):
    python(project.write("../program.py", UNCHANGED), project.write("../map.yaml", WORK))


def test_with_debug_set_a_profiler_gets_to_write_its_file(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_DEBUG", "1")
    python("-m", "cProfile", "-o", "profile", "-m", "os_sdlc", "status")
    assert (project.root / "profile").stat().st_size
