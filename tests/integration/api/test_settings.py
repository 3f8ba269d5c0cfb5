"""What the settings do to each command."""

import os
import shlex
from pathlib import Path

import pytest

from os_sdlc import Client
from os_sdlc.api import run
from os_sdlc.ledger import maps, tasks
from os_sdlc.mapfile.nesting import named_maps
from os_sdlc.mcp.tools import Steering
from os_sdlc.settings import load_settings
from tests.support.checkout import blocks
from tests.support.commands import DONE
from tests.support.maps import SIMPLE
from tests.support.project import Project, python

OWN = """
vars: {check: , flag: own}
nodes:
  work: {run: 'echo ${check} ${flag}', edges: {pass: complete}}
"""
AGENT = """
[ $OS_SDLC_NODE = review ] && v=pass || { v=done; echo x > made-$OS_SDLC_DISPATCH; }
printf 'Did it.\\nverdict: %s\\n' $v
"""


def play_agents_with(project, script):
    path = project.write(project.root.parent / "agent.sh", script)
    project.configure_mine(f"agent_command: sh {shlex.quote(str(path))}")


def frozen(project, id=1):
    with project.ledger() as ledger, ledger.reading() as tx:
        return maps.of(tx, tasks.get(tx, id))


def test_a_fresh_project_needs_no_flags(project):
    project.write("Makefile", "test:\n\t@true\n")
    project.commit()
    project.write("tasks.md", "- [ ] One\n- [ ] Two\n")
    play_agents_with(project, AGENT)
    assert "Found make" in project.run("init", "--map", "ship").out
    project.ok("start", "--backlog", "tasks.md")
    project.ok("run")
    assert project.git("ls-tree", "--name-only", "main").count("made-") == 2


def test_the_manuals_examples_are_valid(project):
    theirs, mine = blocks("docs/settings.md", "yaml")
    project.configure(theirs)
    project.configure_mine(mine.replace("~/src/shop", str(project.root)))
    settings = load_settings(project.root)
    assert (settings.map, settings.host, settings.jobs) == ("ship", "claude", 4)


def test_start_takes_its_defaults_and_flags_beat_them(project):
    project.git("branch", "dev")
    project.configure("{map: bugfix, worktree: true, base: dev, prepare: 'true'}")
    for started in (project.ok("start", "A"), Client().start("B"), Steering(Client()).start("C")):
        assert (started["map"], started["base"]) == ("bugfix", "dev")
    assert frozen(project).prepare == "true"
    flagged = project.ok("start", "D", "--map", "feature", "--base", "main", "--prepare", "")
    assert (flagged["map"], flagged["base"], frozen(project, 4).prepare) == (
        "feature",
        "main",
        None,
    )
    plain = project.ok("start", "E", "--no-worktree")
    assert (plain["branch"], plain["base"], frozen(project, 5).prepare) == (None, None, None)


def test_a_maps_own_prepare_beats_the_setting(project):
    project.configure("prepare: 'false'")
    project.start(f"prepare: 'true'\n{OWN}", "--worktree", "--set", "check=x")
    assert frozen(project).prepare == "true"


@pytest.mark.parametrize("text", ["base: dev", "map: Ship"])
def test_a_base_or_a_map_that_is_missing_names_its_setting(project, text):
    project.configure(text)
    assert "config.yaml:1" in project.error("start", "A", "--worktree")["message"]


def test_vars_fill_bundled_maps_and_what_ones_own_leaves_empty(project):
    project.configure("vars: {check: ours, flag: ours, unused: x}")
    project.ok("start", "Bundled")
    project.start(OWN)
    project.start(OWN, "--set", "check=typed")
    project.write("own.yaml", OWN)
    project.write("tasks.yaml", "- {task: A, map: own.yaml}\n- {task: B, set: {check: listed}}")
    project.ok("start", "--backlog", "tasks.yaml")
    checks = [frozen(project, id).vars["check"] for id in range(1, 6)]
    assert checks == ["ours", "ours", "typed", "ours", "listed"]
    assert frozen(project, 2).vars == {"check": "ours", "flag": "own"}
    assert "`ours`" in project.run("simulate", "ship", "--briefs").out


def test_vars_reach_a_submap_unless_its_node_sets_them(project):
    project.configure("vars: {check: ours}")
    project.write(".os-sdlc/maps/own.yaml", OWN)
    project.start(
        """
        nodes:
          a: {map: own, edges: {pass: b}}
          b: {map: feature, edges: {pass: c}}
          c: {map: own, set: {check: set}, edges: {pass: complete}}
        """
    )
    inner = frozen(project).submaps
    assert [inner[name].vars["check"] for name in "abc"] == ["ours", "ours", "set"]


def test_resume_with_a_map_takes_up_the_settings(project):
    project.configure("prepare: 'false'")
    project.start(SIMPLE, "--worktree")
    assert project.run("run", "--agent-command", DONE).status == 1
    project.configure("{prepare: 'true', vars: {check: ours}}")
    project.ok("resume", 1, "--map", project.write("own.yaml", OWN))
    project.ok("run")
    assert frozen(project).vars["check"] == "ours"


def test_land_falls_back_on_the_check_of_the_settings(project, shop):
    shop.task({"new.txt": "x"}, map="nodes: {work: {edges: {done: complete}}}")
    assert project.error("land", 1)["code"] == "no_check"
    project.configure("vars: {check: test -e new.txt}")
    assert Client().ways([1])[1].has_check
    assert project.ok("land", 1)["implementations"][0]["result"] == "landed"


def test_a_tasks_worktree_has_no_say(project, monkeypatch):
    project.configure("map: bugfix")
    project.commit()
    directory = Path(project.ok("start", "A", "--worktree")["directory"])
    (directory / ".os-sdlc/config.yaml").write_text("map: epic")
    monkeypatch.chdir(directory)
    assert project.ok("start", "B")["map"] == "bugfix"


def test_a_task_in_another_repository_gets_that_ones_settings(project, tmp_path):
    project.configure("{map: bugfix, vars: {check: ours}}")
    other = Project(tmp_path / "other")
    other.configure("{map: own, vars: {check: theirs}}")
    other.write(".os-sdlc/maps/own.yaml", OWN)
    assert project.ok("start", "A", "--dir", other.root)["map"] == "own"
    assert frozen(project).vars["check"] == "theirs"


def test_settings_that_do_not_apply_to_a_run_are_passed_over(project):
    project.configure_mine(
        "{host: codex, allow: [ls], host_args: {codex: -x}, max_wait: 1h, max_cost: 5, jobs: 2}"
    )
    project.start()
    result = project.run("run", "--agent-command", DONE)
    assert (result.status, "printed no line such as `cost_usd" in result.out) == (0, True)


def test_flags_that_do_not_fit_a_setting_are_no_usage_error(project):
    play_agents_with(project, DONE)
    project.start()
    result = project.run("run", "--allow", "ls", "--", "-x")
    assert (result.status, "takes no --allow" in result.err) == (0, True)


def test_max_wait_needs_waiting_from_a_flag_or_a_setting(project):
    project.configure("wait_for_limit: true")
    assert project.run("run", "--max-wait", "1h").status == 0
    assert project.run("run", "--max-wait=1h", "--no-wait-for-limit").status == 2


@pytest.mark.parametrize(
    ("flags", "host", "arguments", "grants", "cap", "jobs"),
    [
        ([], "opencode", ("-a",), (["ls"], True), 5, 3),
        (
            ["--no-allow-all", "--allow", "pwd", "--", "-b"],
            "opencode",
            ["-b"],
            (["pwd"], False),
            5,
            3,
        ),
        (["--host", "claude", "--max-cost", 1, "--jobs", 1], "claude", None, (["ls"], True), 1, 1),
    ],
)
def test_what_a_run_is_given(project, monkeypatch, flags, host, arguments, grants, cap, jobs):
    project.configure_mine("{host: opencode, host_args: {opencode: -a}, allow: ls, allow_all: on}")
    project.configure("{max_cost: 5, jobs: 3}")
    project.ok("pause")
    made, real = {}, {name: getattr(run, name) for name in ("Services", "Run")}
    for name in real:
        monkeypatch.setattr(
            run, name, lambda *given, name=name: real[name](*made.setdefault(name, given))
        )
    project.ok("run", *flags)
    launcher, *_, budget = made["Services"]
    assert (launcher.choose(None).name, launcher.arguments.get(host)) == (host, arguments)
    assert (list(map(str, launcher.grants.rules)), launcher.grants.everything) == grants
    assert (budget.cap, made["Run"][-1]) == (cap, jobs)


def test_an_agents_commands_and_status_read_no_settings(project):
    id = project.begin()
    project.configure("jobs: [")
    program = f"""
import sys
from os_sdlc.cli.entry import run
for line in ("subagent-start {id}", "subagent-stop {id} --verdict done --content x", "status"):
    assert run([*line.split(), "--json"]) == 0
print(*sys.modules)"""
    loaded = python("-c", program).stdout.splitlines()[-1].split()
    assert {"yaml", "os_sdlc.settings"}.isdisjoint(loaded)
    assert project.error("start", "A")["code"] == project.error("run")["code"] == "bad_setting"


WITH_EXTRAS = "[project]\n[project.optional-dependencies]\ndev = ['pytest']\ngpu = ['torch']"


@pytest.mark.parametrize(
    ("files", "check", "prepare"),
    [
        ({"uv.lock": "", "Makefile": "test:"}, "uv run pytest", "uv sync"),
        ({"pyproject.toml": "[tool.poetry]"}, "poetry run pytest", "poetry install"),
        ({"package.json": "{}", "package-lock.json": ""}, "npm test", "npm ci"),
        ({"package.json": "[broken"}, "npm test", "npm install --no-package-lock"),
        ({"pnpm-lock.yaml": ""}, "pnpm test", "pnpm install --frozen-lockfile"),
        ({"package.json": "{}", "yarn.lock": "", "go.mod": ""}, "go test ./...", "yarn install"),
        ({"Cargo.toml": ""}, "cargo test", None),
        ({"Makefile": "test := 1\nlint check: all", "setup.py": ""}, "make check", None),
        ({"pyproject.toml": ""}, "python3 -m pytest", None),
        ({}, "make test", None),
        ({"uv.lock": "", "pyproject.toml": WITH_EXTRAS}, "uv run pytest", "uv sync --extra dev"),
        (
            {".venv/pyvenv.cfg": "", "pyproject.toml": WITH_EXTRAS},
            "python3 -m pytest",
            "python3 -m venv .venv && .venv/bin/pip install pytest -e '.[dev]'",
        ),
        (
            {"venv/pyvenv.cfg": "", "requirements.txt": "", "pyproject.toml": "[tool.ruff]"},
            "python3 -m pytest",
            "python3 -m venv .venv && .venv/bin/pip install pytest -r requirements.txt",
        ),
        (
            {"package.json": "{}", "package-lock.json": "", ".gitignore": "package-lock.json"},
            "npm test",
            "npm install --no-package-lock",
        ),
        (
            {".venv/pyvenv.cfg": "", "pytest.ini": "", "package.json": "{}", "yarn.lock": ""},
            "python3 -m pytest",
            "yarn install && python3 -m venv .venv && .venv/bin/pip install pytest",
        ),
        ({"pnpm-lock.yaml": "", ".gitignore": "*-lock.yaml"}, "pnpm test", "pnpm install"),
    ],
)
def test_init_writes_what_it_finds(project, files, check, prepare):
    for name, text in files.items():
        project.write(name, text)
    reply, settings = project.ok("init"), load_settings(project.root)
    assert (settings.vars["check"], settings.prepare) == (check, prepare)
    assert (reply["check"], reply["prepare"]) == (check, prepare)


def test_each_copied_map_takes_its_check_from_the_settings(project):
    project.ok("init", "--map", "epic")
    config = project.configure(text := "{map: epic, vars: {check: ours}}")
    for name in named_maps([]):
        assert project.ok("init", "--map", name)["default_map"] == "epic"
        assert project.ok("validate", name)["vars"]["check"] == "ours"
    assert config.read_text() == text


def test_a_copied_map_keeps_its_check_if_the_projects_file_has_none(project):
    project.configure("jobs: 2")
    project.configure_mine("vars: {check: mine}")
    assert "check: make test" in Path(project.ok("init")["path"]).read_text()


def test_doctor_shows_each_setting_with_its_source_and_no_secret(project, monkeypatch):
    theirs = project.configure("jobs: 2")
    project.configure_mine(
        """
        agent_command: API_KEY=hush1 agent --token 'hush 2' https://me:hush3@example.invalid
        vars: {check: pytest tests/auth -q, deploy_token: hush4}
        host_args:
          codex: [--api-key, hush5, -c, 'env={"TOKEN": "hush6"}', --model, big, sk-hush7hush7]
          claude: [-H, 'Authorization: Bearer hush8']
        """
    )
    monkeypatch.setenv("OS_SDLC_NOTIFY", "echo https://example.invalid/hooks/hush9")
    result = project.run("doctor", "--json")
    shown = {each["name"]: (each["value"], each["source"]) for each in result.json["settings"]}
    assert (shown["jobs"], shown["landing.batch"]) == ((2, f"{theirs}:1"), (20, "default"))
    assert shown["OS_SDLC_GATE_SLOTS"] == (os.environ["OS_SDLC_GATE_SLOTS"], "environment")
    assert shown["vars.check"][0] == "pytest tests/auth -q"
    assert "big" in shown["host_args.codex"][0]
    assert "hush" not in result.out + project.run("doctor").out


def test_doctor_reports_each_mistake_and_goes_on(project):
    project.configure("jobs: 0\nmpa: ship")
    result = project.run("doctor", "--json")
    checks = [each["check"] for each in result.json["findings"]]
    assert (result.status, checks.count("settings"), "ledger" in checks) == (1, 2, True)
