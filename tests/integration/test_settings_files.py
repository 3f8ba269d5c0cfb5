"""Reading the two files of settings."""

import pytest

from os_sdlc.errors import Problem
from os_sdlc.model import LandingSettings
from os_sdlc.settings import Settings, load_settings
from tests.support.project import python


def loaded(project):
    return load_settings(str(project.root))


def mistakes(project):
    with pytest.raises(Problem) as caught:
        loaded(project)
    assert caught.value.code == "bad_setting"
    return caught.value.as_json()["problems"]


def test_with_no_file_there_are_the_defaults_and_yaml_is_not_loaded(project):
    assert loaded(project) == Settings()
    assert Settings().landing[:5] == ("squash", 20, 1, (), ())
    program = "import sys, os_sdlc.settings as s; s.load_settings('.'); print(*sys.modules)"
    assert "yaml" not in python("-c", program).stdout.split()


def test_every_setting_is_read(project):
    project.configure(
        """
        map: flows/mine.yaml
        base: develop
        worktree: yes
        vars: {check: uv run pytest, retries: 045}
        prepare: uv sync
        worktrees: ../shop-work
        jobs: 4
        host: codex
        wait_for_limit: true
        max_wait: 2h
        max_cost: 12.5
        landing: {history: merge, batch: 1, reruns: 0, keep: [target/, ./web/dist]}
        """
    )
    project.configure_mine(
        """
        allow: [make test, git log *]
        allow_all: false
        host_args: {claude: [--model, a b], codex: -c 'x=a b'}
        """
    )
    assert loaded(project)._replace(sources={}) == Settings(
        map=str(project.root / "flows/mine.yaml"),
        base="develop",
        worktree=True,
        vars={"check": "uv run pytest", "retries": "045"},
        prepare="uv sync",
        worktrees=str(project.root.parent / "shop-work"),
        jobs=4,
        host="codex",
        wait_for_limit=True,
        max_wait="2h",
        max_cost=12.5,
        allow=("make test", "git log *"),
        host_args={"claude": ("--model", "a b"), "codex": ("-c", "x=a b")},
        landing=LandingSettings("merge", 1, 0, ("target", "web/dist")),
    )


def test_yours_for_the_project_beat_the_projects_which_beat_yours(project, tmp_path):
    (tmp_path / "home/link").symlink_to(project.root)
    theirs = project.configure("{jobs: 2, map: ship, base: dev, vars: {a: p, b: p}, prepare: }")
    mine = project.configure_mine(
        """
        jobs: 1
        map: bugfix
        prepare: make
        vars: {a: y, b: y, c: y}
        landing: {batch: 5}
        projects:
          /elsewhere: {jobs: 9}
          ~/link/: {jobs: 3, base: "", vars: {a: f}, landing: {reruns: 2}}
        """
    )
    settings = loaded(project)
    assert (settings.jobs, settings.map, settings.prepare) == (3, "ship", "make")
    assert (settings.base, settings.vars) == (None, {"a": "f", "b": "p", "c": "y"})
    assert settings.landing == LandingSettings(batch=5, reruns=2)
    assert [settings.sources[name] for name in ("jobs", "vars.b")] == [f"{mine}:8", f"{theirs}:1"]


@pytest.mark.parametrize(
    ("lower", "higher", "chosen"),
    [
        ("agent_command: a", "host: codex", ("codex", None, None)),
        ("acp_command: a", "host: codex", ("codex", None, None)),
        ("host: codex", "agent_command: a", (None, "a", None)),
        ("host: codex", "acp_command: a", (None, None, "a")),
        ("acp_command: a", "host: acp", ("acp", None, "a")),
        ("host: codex", 'agent_command: ""', ("codex", None, None)),
        ("agent_command: a", 'agent_command: ""', (None, None, None)),
        ("acp_command: a", 'host: ""', (None, None, "a")),
        ("agent_command: a", "jobs: 2", (None, "a", None)),
    ],
)
def test_who_plays_the_agents_is_one_choice(project, lower, higher, chosen):
    project.configure_mine(f"{lower}\nprojects:\n  {project.root}:\n    {higher}")
    settings = loaded(project)
    assert (settings.host, settings.agent_command, settings.acp_command) == chosen


def test_an_empty_text_gives_a_list_its_default_back(project):
    project.configure_mine("landing: {hold: [secret], keep: target, protect: [my docs/]}")
    project.configure('landing: {hold: ""}')
    assert loaded(project).landing == LandingSettings(keep=("target",), protect=("my docs/",))


def test_xdg_config_home_counts_if_it_is_a_whole_path(project, monkeypatch):
    project.configure_mine("jobs: 2")
    project.write("xdg/os-sdlc/config.yaml", "jobs: 3")
    for folder, jobs in (("xdg", 2), (project.root / "xdg", 3)):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
        assert loaded(project).jobs == jobs


@pytest.mark.parametrize(
    "line",
    ["allow: [ls]", "allow_all: no", "agent_command: a", "acp_command: a", "host_args: {codex: x}"],
)
def test_the_projects_file_cannot_widen_what_runs_as_you(project, line):
    project.configure(f"prepare: make\n{line}")
    [found] = mistakes(project)
    assert (found["line"], ".config/os-sdlc/config.yaml" in found["remedy"]) == (2, True)


def test_the_mistakes_of_both_files_come_at_once(project):
    theirs = project.configure("jbos: 2\nlanding:\n  batch: 0\n  reruns: -1")
    mine = project.configure_mine("host: [unclosed")
    found = mistakes(project)
    places = [(mine, 1), (theirs, 1), (theirs, 3), (theirs, 4)]
    assert [(each["file"], each["line"]) for each in found] == [(str(a), b) for a, b in places]
    assert found[1]["remedy"] == "use jobs, or remove it"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- jobs", "must be a mapping"),
        ("jobs: 1\n---\njobs: 2", "second YAML document"),
        ("jobs: 257", "limit of 256"),
        ("jobs: inf", "whole number"),
        ("worktree: maybe", "can't be 'maybe'"),
        ("host: claud", "no host claud"),
        ("{host: codex, agent_command: a}", "can't go with host"),
        ("max_wait: 12", "length of time"),
        ("max_cost: $5", "number of dollars"),
        ("max_cost: 0", "number of dollars"),
        ("allow: [a && b]", "plain command"),
        ("allow: [{a: b}]", "list of texts"),
        ("host_args: [-x]", "must be a mapping"),
        ("host_args: {claud: -x}", "no host claud"),
        ("host_args: {codex: a 'b}", "can't be split"),
        ("vars: {check: [a]}", "must be text"),
        ("vars: {check: flake8 --select=E,W && pytest}", "cuts 'check' short"),
        ("vars: {a: b, check: make lint, make test}", "cuts 'check' short"),
        ("landing:\n  protect: migrations/, infra/", "list of paths"),
        ("landing:\n  protect: |\n    migrations/\n    infra/", "list of paths"),
        ("landing:\n  keep: target node_modules", "list of paths"),
        ("worktrees: .", "checkout itself"),
        ("worktrees: $HOME/work", "only ~"),
        ("landing: {history: rebase}", "can't be 'rebase'"),
        ("landing: {keep: [../x]}", "inside the checkout"),
        ("landing: {keep: [/x]}", "inside the checkout"),
        ("landing: {kep: [x]}", "unknown key"),
        ("projects: {shop: {jobs: 2}}", "whole path"),
        ("projects: {/a: {}, /a/: {}}", "twice"),
        ("projects: {/a: {projects: {}}}", "unknown key"),
    ],
)
def test_a_mistake_is_named(project, text, words):
    project.configure_mine(text)
    [found] = mistakes(project)
    assert words in found["message"]


def test_a_file_that_cannot_be_read_is_not_passed_over(project):
    (project.root / ".os-sdlc/config.yaml").mkdir(parents=True)
    assert "can't read" in mistakes(project)[0]["message"]
