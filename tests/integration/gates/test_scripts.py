"""A step in another checkout runs its own code, and not that of the main checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from os_sdlc.errors import Problem
from os_sdlc.gates.scripts import checkout_environment, script_command
from os_sdlc.hosts import own_program
from os_sdlc.hosts.codex.sandbox import settings_for_agents
from os_sdlc.ledger.location import locate
from os_sdlc.worktrees.furnish import copy_included
from tests.support.landing import put
from tests.support.programs import EXECUTABLE, require

IMPORTS = "python -c 'import shop; print(shop.WHOSE)'"
VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"


def install(site, project, editable=True):
    """What `pip install -e` leaves, where only the record names the project plainly."""
    record = {"dir_info": {"editable": editable}, "url": project.as_uri()}
    finder = f"import sys; sys.path.append({str(project / 'src')!r})\n"
    put(site, {"shop-1.dist-info/direct_url.json": json.dumps(record), "shop.pth": finder})


def environment(folder, project=None, **options):
    venv.create(folder, symlinks=True, **options)
    if project:
        install(folder / "lib" / VERSION / "site-packages", project)
    return folder


class Checkouts:
    def __init__(self, project, own, monkeypatch):
        self.main, self.own, self._monkeypatch = project.root, own, monkeypatch
        project.write(".gitignore", ".venv\nvenv\nnode_modules\n__pycache__\n")
        project.write("src/shop/__init__.py", "WHOSE = 'main'")
        project.commit()
        project.git("worktree", "add", "-q", "--detach", own)
        put(own, {"src/shop/__init__.py": "WHOSE = 'own'"})

    def on_path(self, folder):
        self._monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def activate(self, folder):
        self.on_path(folder / "bin")
        self._monkeypatch.setenv("VIRTUAL_ENV", str(folder))
        return folder

    def variables(self, subfolder=""):
        return checkout_environment(str(self.main), str(self.own), str(self.own / subfolder))

    def path(self):
        return [Path(each) for each in self.variables()["PATH"].split(":")]

    def command(self, script, subfolder="", is_check=True):
        places = {"main_checkout": str(self.main), "checkout": str(self.own)}
        directory, variables = str(self.own / subfolder), self.variables(subfolder)
        return script_command(script, directory, variables, is_check=is_check, **places)

    def output(self, *arguments, **options):
        argv, directory, variables, _ = self.command(*arguments, **options)
        done = subprocess.run(argv, cwd=directory, env=variables, capture_output=True, text=True)
        return done.stdout.strip()

    def refusal(self, script):
        with pytest.raises(Problem) as raised:
            self.command(script)
        assert raised.value.code == "borrowed_environment"
        return raised.value.message


@pytest.fixture
def there(project, tmp_path, monkeypatch):
    return Checkouts(project, tmp_path / "clean one", monkeypatch)


@pytest.mark.parametrize("project_at", ["", "packages/my shop", ".os-sdlc/worktrees/7"])
@pytest.mark.parametrize("place", ["../outside", ".venv"])
def test_a_borrowed_environment_is_taken_off(there, place, project_at):
    borrowed = there.activate(environment((there.main / place).resolve(), there.main / project_at))
    assert borrowed / "bin" not in there.path()
    assert "VIRTUAL_ENV" not in there.variables()
    main = str(there.main)
    assert checkout_environment(main, main, main) == {**os.environ, "PWD": main}


@pytest.mark.parametrize("name", ["easy-install.pth", "shop.egg-link"])
def test_an_install_is_seen_as_soon_as_it_is_made_even_with_no_record(there, tmp_path, name):
    tools = there.activate(environment(tmp_path / "tools"))
    site = tools / "lib" / VERSION / "site-packages"
    os.utime(site, (0, 0))
    assert tools / "bin" in there.path()
    put(site, {name: f"{there.main}/src\n"})
    assert tools / "bin" not in there.path()


@pytest.mark.parametrize("project_at", ["../shop-two", ".venv/src/dependency"])
def test_an_environment_that_only_lends_tools_stays(there, project_at):
    tools = there.activate(environment(there.main / ".venv", (there.main / project_at).resolve()))
    put(tools / "lib" / VERSION / "site-packages", {"bad-1.dist-info/direct_url.json": "[1"})
    assert tools / "bin" in there.path()
    assert there.output("echo $VIRTUAL_ENV; python -c pass") == str(tools)


def test_a_checkout_that_lies_inside_the_environment_is_borrowed_too(tmp_path, monkeypatch):
    main = tmp_path / "usr/src/app"
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(tmp_path / "usr", main)))
    assert "VIRTUAL_ENV" not in checkout_environment(str(main), "/own", "/own")


def test_its_own_environment_comes_first_even_if_the_script_makes_it(there, tmp_path):
    there.activate(environment(tmp_path / "outside", there.main))
    make = f"{sys.executable} -m venv --without-pip .venv\n"
    make += f'echo "$PWD/src" > .venv/lib/{VERSION}/site-packages/shop.pth\n'
    assert there.output(make + IMPORTS, is_check=False) == "own"
    assert there.output(IMPORTS, "src/shop") == "own"
    assert there.variables()["VIRTUAL_ENV"] == str(there.own / ".venv")


def test_of_a_borrowed_environment_only_our_executable_is_left(there, tmp_path, monkeypatch):
    borrowed = environment(tmp_path / "outside", there.main)
    ours = shutil.copy(EXECUTABLE, borrowed / "bin")
    monkeypatch.setattr(own_program, "own_executable", lambda: ours)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for _ in ("by its path", "activated"):
        path = there.variables()["PATH"]
        path = own_program.agents_path(path, path)
        assert str(borrowed) not in path
        found = Path(shutil.which("os-sdlc", path=path))
        assert (os.listdir(found.parent), str(found.resolve())) == (["os-sdlc"], ours)
        there.activate(borrowed)


@pytest.mark.parametrize(
    "check",
    [
        *("@/bin/python -m pytest", ". @/bin/activate; pytest", 'PATH="@/bin:$PATH" make test'),
        *(
            "~/../shop/venv/bin/pytest",
            '"$HOME/../shop/venv/bin/python" a',
            "../shop/venv/bin/tool",
        ),
        *(
            "uv run --python=@ pytest",
            "sh -c '@/bin/pytest'",
            "v=$HOME/../shop; $v/venv/bin/pytest",
        ),
        *(
            "cd src && ../../shop/venv/bin/python a",
            "sh check.sh",
            "./check.sh",
            "make test",
            "tool",
        ),
    ],
)
def test_a_check_that_names_a_borrowed_environment_is_refused(there, tmp_path, check):
    borrowed = environment(there.main / "venv", there.main)
    put(there.own, {"check.sh": f"{borrowed}/bin/pytest", "Makefile": f"PY={borrowed}/bin/python"})
    put(tmp_path, {"bin/tool": f"#!{borrowed}/bin/python\n"})
    (tmp_path / "bin/tool").chmod(0o755)
    there.on_path(tmp_path / "bin")
    check = check.replace("@", str(borrowed))
    assert f"the environment {borrowed}," in there.refusal(check)
    assert there.command(check, is_check=False)


def test_a_link_to_a_borrowed_environment_is_not_its_own(there):
    (there.own / ".venv").symlink_to(borrowed := environment(there.main / ".venv", there.main))
    there.activate(borrowed)
    assert there.output(IMPORTS) != "main"
    assert str(borrowed) in there.refusal(".venv/bin/python -m pytest")


def test_a_check_that_would_use_the_systems_install_is_refused(there, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(os.path.realpath(sys.executable))
    put(tmp_path, {"bin/pytest": f"#!{tmp_path}/bin/python\n"})
    (tmp_path / "bin/pytest").chmod(0o755)
    there.on_path(tmp_path / "bin")
    install(site := Path(there.output("python -m site --user-site")), there.main)
    for check in (IMPORTS, "timeout 9 pytest", "make test"):
        assert str(site) in there.refusal(check)
    for check in ("grep a b", "npm test", "uv run pytest", "python -m venv .venv; pytest"):
        assert there.command(check)
    environment(there.own / ".venv", there.own)
    assert there.output(IMPORTS) == "own"
    assert str(site) in there.refusal("pytest")  # which its own environment lacks


def test_paths_into_the_main_checkout_are_pointed_at_its_own(there, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(there.main)
    given = {
        "PYTHONPATH": f"{tmp_path}/link/src:lib:{there.main}-two",
        "GOWORK": f"{there.main}/go.work",
        "UV_PROJECT_ENVIRONMENT": f"{there.main}/env",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    there.on_path(there.main / "node_modules/.bin")
    assert [there.variables()[name] for name in given] == [
        *(f"{there.own}/src:lib:{there.main}-two", f"{there.own}/go.work", f"{there.own}/env")
    ]
    assert there.path()[:3] == [
        there.own / it for it in ("env/bin", ".venv/bin", "node_modules/.bin")
    ]
    assert there.output(IMPORTS) == "own"
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(tmp_path / "shared"))
    assert "UV_PROJECT_ENVIRONMENT" not in there.variables()


def test_checkouts_share_no_cargo_target_folder(there, monkeypatch, tmp_path):
    monkeypatch.setenv("CARGO_TARGET_DIR", f"{there.main}/built")
    assert there.variables()["CARGO_TARGET_DIR"] == f"{there.own}/built"
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "shared"))
    assert "CARGO_TARGET_DIR" not in there.variables()


def test_nor_one_that_cargos_own_settings_name(there, tmp_path):
    assert "CARGO_TARGET_DIR" not in there.variables()
    put(Path.home(), {".cargo/config.toml": f"[build]\ntarget-dir = '{tmp_path}/shared'"})
    assert there.variables()["CARGO_TARGET_DIR"] == "target"
    put(there.own, {".cargo/config.toml": "build.target-dir = 'built'"})
    assert "CARGO_TARGET_DIR" not in there.variables()


def test_node_finds_its_own_modules(there, monkeypatch):
    for checkout, whose in ((there.main, "main"), (there.own, "own")):
        put(checkout, {"lib/shop.js": f"console.log('{whose}')"})
    monkeypatch.setenv("NODE_PATH", str(there.main / "lib"))
    assert there.output(f"{require('node')} -e 'require(\"shop\")'") == "own"


def test_a_check_needs_bash_and_reads_no_profile(there, tmp_path, monkeypatch):
    put(tmp_path, {"profile": "echo activated"})
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "profile"))
    assert there.output("[[ a ]] && echo checked") == "checked"
    with pytest.raises(Problem, match="bash"):
        script_command("true", ".", {"PATH": str(tmp_path)}, is_check=True)


def test_codex_keeps_to_the_steps_path_after_a_login_profile(there, tmp_path):
    borrowed = there.activate(environment(tmp_path / "outside", there.main))
    environment(there.own / ".venv", there.own)
    put(Path.home(), {".bash_profile": f"PATH=/usr/bin:/bin; . {borrowed}/bin/activate"})
    variables = there.variables()
    settings = settings_for_agents({}, locate(None, str(there.main)), [], variables["PATH"])
    assert settings["features"] == {"shell_snapshot": False}
    variables |= settings["shell_environment_policy"]["set"]
    argv = ["bash", "-lc", f"{IMPORTS}; command -v os-sdlc; echo $PATH"]
    whose, ours, path = subprocess.check_output(argv, env=variables, text=True).splitlines()
    assert (whose, ours, str(borrowed) in path) == ("own", EXECUTABLE, False)


def test_no_part_of_a_virtual_environment_is_included(there):
    environment(there.main / "api/.venv")
    (there.main / "venv").symlink_to(there.main / "api/.venv")
    put(there.main, {".worktreeinclude": "**/bin/*\nvenv\nnode_modules\n", "node_modules/a": ""})
    warnings = copy_included(str(there.main), str(there.own))
    assert [each.split()[5] for each in warnings] == ["api/.venv,", "venv,"]
    assert {"api", "venv", "node_modules"} & set(os.listdir(there.own)) == {"node_modules"}


def test_an_agent_and_a_check_under_the_runner_get_no_borrowed_environment(there, project):
    borrowed = there.activate(environment(there.main / ".venv", there.main))
    map = """
    vars: {check: '"$OS_SDLC_ROOT"/.venv/bin/python -c pass'}
    nodes:
      work: {edges: {done: check}}
      check: {run: '${check}', edges: {pass: complete, fail: work}}
    """
    project.start(map, "--worktree")
    agent = "echo $PATH $VIRTUAL_ENV > seen; echo Did it.; echo verdict: done"
    project.call("run", "--agent-command", agent)
    assert str(borrowed) not in (project.root / ".os-sdlc/worktrees/1/seen").read_text()
    assert project.ending(2) == "command_error"
    assert str(borrowed) in project.dispatch(2)["detail"]
