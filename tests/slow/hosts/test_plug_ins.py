"""Hosts that another package adds. Commands run as processes, since each scans for them once."""

import json
import os

import pytest

from tests.slow.hosts import plug_ins
from tests.support.commands import DONE

MORE = """
from os_sdlc.hosts import events, own_program, setup


class Talker(Parrot):
    def session(self, launch, brief):
        return ParrotSession(brief)


class Garbled(ParrotSession):
    def feed(self, data):
        raise ValueError("garbled")


class BadSession(Parrot):
    def session(self, launch, brief):
        return Garbled(brief)


class BadArgv:
    def argv(self, launch):
        return launch.missing


class NoArgv:
    pass


class Hooks:
    def events_in(self, name, payload):
        agent = events.Agent("parrot", "s", "a", launched_for=payload.get("dispatch", int))
        return [events.Ended(agent, payload.text("said"))]

    def output_for(self, name, reply):
        return {"squawk": reply.text}

    def warning(self, name, payload):
        return None


class Setup:
    agent_suffix, after_setup, built_in_agents = ".md", "Start it.", list(ROLES)

    def installation(self, root):
        base = (root or Path.home()) / ".parrot"
        return setup.Installation(base / "hooks.json", base / "skills/os-sdlc", base / "agents")

    def settings(self):
        return {"hooks": {"End": [own_program.hook_group("parrot")]}}

    def files(self, installation):
        return {}

    def agent_files(self, *root):
        return []

    hook_findings = session_findings = agent_files


class Full(Parrot):
    hooks, setup = Hooks(), Setup()
"""
IMPORTS = "from pathlib import Path\nfrom os_sdlc.hosts.permissions import ROLES\n"
HOSTS = {
    "minimal": "parrot_host:Parrot",
    "parrot": "parrot_host:Full",
    "talker": "parrot_host:Talker",
    "bad-session": "parrot_host:BadSession",
    "bad-argv": "parrot_host:BadArgv",
    "no-argv": "parrot_host:NoArgv",
    "no-module": "parrot_gone:Parrot",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source = IMPORTS + plug_ins.MINIMAL + plug_ins.SESSION + MORE
    return plug_ins.install(tmp_path_factory.mktemp("plug-ins"), source, {"os_sdlc.hosts": HOSTS})


@pytest.fixture(autouse=True)
def installed(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


def error_of(project, command, *arguments):
    result = project.call(command, "--json", *arguments)
    assert result.status == 1, result
    return result.json["error"]


def test_a_map_names_a_plug_in(project, tmp_path):
    plug_ins.write_parrot(tmp_path / "bin", f'echo "$@" > arguments; cat > brief; {DONE}')
    map = project.write(
        "m.yaml", "nodes: {a: {host: minimal, model: big, edges: {done: complete}}}"
    )
    assert project.call("start", "Add CSV export", "--map", map).status == 0
    assert project.call("run", "--host", "minimal", "--", "--loud").status == 0
    assert (project.root / "arguments").read_text() == "--model big --loud\n"
    assert "Add CSV export" in (project.root / "brief").read_text()


def test_a_session_answers_what_the_agent_prints(project, tmp_path):
    plug_ins.write_parrot(tmp_path / "bin", f"echo Ready.; grep -q 'Add CSV export' && {DONE}")
    project.start()
    assert project.call("run", "--host", "talker").status == 0
    assert project.dispatch(1)["content"] == "Did it."


def test_a_session_that_raises_fails_its_dispatch_and_says_why(project, tmp_path):
    plug_ins.write_parrot(tmp_path / "bin", "echo Ready.; cat")
    project.start()
    project.call("run", "--host", "bad-session")
    assert "its host is broken: ValueError('garbled')" in project.dispatch(1)["detail"]


@pytest.mark.parametrize(
    ("host", "code", "words"),
    [
        ("bad-argv", "broken_host", "no attribute 'missing'"),
        ("no-argv", "broken_host", "argv"),
        ("no-module", "broken_host", "parrot_gone"),
        ("minimal", "host_missing", "`parrot` is not on PATH"),
    ],
)
def test_a_host_that_cant_work_spends_no_dispatch(project, host, code, words):
    project.start()
    error = error_of(project, "run", "--host", host)
    assert (error["code"], words in error["message"]) == (code, True), error
    assert project.history()["dispatches"] == []


def test_an_unknown_host_is_refused_with_the_nearest_name(project):
    result = project.call("run", "--host", "parot")
    assert (result.status, "there is no host parot" in result.err) == (2, True), result
    assert "use parrot" in result.err


def test_a_plug_in_is_set_up_and_hooked_and_checked(project, tmp_path):
    plug_ins.write_parrot(tmp_path / "bin", "echo 1.0")
    assert project.call("setup", "parrot").status == 0
    [group] = json.loads((project.root / ".parrot/hooks.json").read_text())["hooks"]["End"]
    payload = {"hook_event_name": "End", "dispatch": project.begin(), "said": "Ok.\nverdict: done"}
    project.write("payload.json", json.dumps(payload))
    reply = project.paste(f"{group['hooks'][0]['command']} < payload.json")
    assert ("complete" in reply.json["squawk"], project.ending(1)) == (True, "done")
    found = {
        each["check"]: each["status"] for each in project.call("doctor", "--json").json["findings"]
    }
    assert (found["parrot hooks firing"], found["no-module"]) == ("ok", "problem")


def test_a_part_that_a_host_lacks_is_named(project):
    assert error_of(project, "setup", "minimal")["code"] == "host_unsupported"
    project.start()
    result = project.paste("echo {} | os-sdlc hook minimal")
    assert (result.status, "the host minimal has no hooks" in result.err) == (1, True)
