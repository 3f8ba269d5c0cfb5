"""The shell and the environment that a step's script gets, so that a pass is about its own code."""

import os
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.gates.borrowed import OwnCheckout, environment_at, refuse_borrowed
from os_sdlc.hosts.own_program import lone_folder, own_folder
from os_sdlc.model import Dispatch, Task
from os_sdlc.system.checkouts import folders_above, is_within
from os_sdlc.system.git import REDIRECTS
from os_sdlc.system.processes import Command
from os_sdlc.workflow.engine import callers

TASK_BYTES = 32 * 1024
_CEILINGS = "GIT_CEILING_DIRECTORIES"
# With --norc and -p it reads neither .bashrc nor BASH_ENV, which may activate an environment again.
_BASH_OPTIONS = ("--norc", "-p", "-e", "-o", "pipefail", "-c")
# Bash turns `set -e` off inside `$(...)`. The old one on macOS lacks the option that keeps it on.
_PREAMBLE = "shopt -s inherit_errexit 2> /dev/null || :; "

# Each holds one path or several, at which a tool finds the project's code.
_CODE_PATHS = (
    *("NODE_PATH", "PYTHONPATH", "GOWORK", "MYPYPATH", "UV_PROJECT", "UV_WORKING_DIR"),
    *("PIPENV_PIPFILE", "BUNDLE_GEMFILE", "RUBYLIB", "PERL5LIB", "CLASSPATH"),
)
# Each names a Python or its environment, and the others of its row only say that it is active.
_PYTHONS = {
    "VIRTUAL_ENV": ("VIRTUAL_ENV_PROMPT", "POETRY_ACTIVE", "PIPENV_ACTIVE", "HATCH_ENV_ACTIVE"),
    "CONDA_PREFIX": ("CONDA_DEFAULT_ENV", "CONDA_PROMPT_MODIFIER", "CONDA_SHLVL"),
    **dict.fromkeys(("UV_PYTHON", "PIP_PYTHON", "PYTHON", "PYTHONHOME"), ()),
}
_UV_ENVIRONMENT = "UV_PROJECT_ENVIRONMENT"
_CARGO_TARGETS = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR")


def script_command(
    script: str,
    directory: str,
    environment: Mapping[str, str],
    *,
    is_check: bool,
    main_checkout: str | None = None,
    checkout: str | None = None,
) -> Command:
    """Raise if a check can't be run, or would test another checkout's code in place of its own.

    Ask just before it runs, and outside a transaction: it looks at what `prepare` has made.
    """
    if not is_check:
        return Command(["/bin/sh", "-e", "-c", script], directory, environment)
    bash = shutil.which("bash", path=environment.get("PATH", os.defpath))
    if not bash:
        raise Problem("no_bash", "a check runs in bash, which is not on PATH", "install bash")
    if main_checkout and checkout and checkout != main_checkout:
        refuse_borrowed(script, directory, environment, OwnCheckout.at(checkout, main_checkout))
    return Command([bash, *_BASH_OPTIONS, _PREAMBLE + script], directory, environment)


def task_command(
    script: str, task: Task, environment: Mapping[str, str], *, is_check: bool
) -> Command:
    """`script_command`, in the place where the task works."""
    main, own = _checkouts_of(task)
    return script_command(
        script, task.directory, environment, is_check=is_check, main_checkout=main, checkout=own
    )


def environment_for(task: Task, dispatch: Dispatch) -> dict[str, str]:
    inherited = checkout_environment(*_checkouts_of(task), task.directory)
    return {**inherited, **task_variables(task), **dispatch_variables(dispatch)}


def dispatch_variables(dispatch: Dispatch) -> dict[str, str]:
    return {**callers.variables_for(dispatch), "OS_SDLC_NODE": dispatch.node}


def task_variables(task: Task) -> dict[str, str]:
    return {
        "OS_SDLC_TASK": task.text.encode()[:TASK_BYTES].decode(errors="ignore"),
        "OS_SDLC_IMPLEMENTATION": str(task.id),
        "OS_SDLC_ROOT": task.repository or task.directory,
        "OS_SDLC_BRANCH": task.branch or "",
        "OS_SDLC_BASE": task.base or "",
    }


def _checkouts_of(task: Task) -> tuple[str | None, str]:
    """The main checkout, and the one that it works in. Outside git, both are its directory."""
    if task.branch and task.worktree:
        return task.repository, task.worktree
    if task.repository and task.checkout:
        return task.repository, task.checkout
    return task.directory, task.directory


def checkout_environment(
    main_checkout: str | None, checkout: str, directory: str
) -> dict[str, str]:
    """What we inherited, less all that would lead a script in `checkout` to another checkout.

    Ask again for each script: VIRTUAL_ENV names the checkout's own only once that has been made.
    """
    variables = {name: value for name, value in os.environ.items() if name not in REDIRECTS}
    variables["PWD"] = directory
    if checkout == main_checkout:
        return variables
    # If the checkout loses its `.git` in mid-step, git must not go up to the user's checkout.
    ceilings = (os.path.dirname(checkout), variables.get(_CEILINGS))
    variables[_CEILINGS] = os.pathsep.join(filter(None, ceilings))
    if main_checkout:
        own = OwnCheckout.at(checkout, main_checkout)
        for name in variables.keys() & _CODE_PATHS:
            paths = variables[name].split(os.pathsep)
            variables[name] = os.pathsep.join(own.counterpart(each) or each for each in paths)
        _deactivate_borrowed(variables, own)
        _activate_own(variables, own, directory)
        if variables.keys().isdisjoint(_CARGO_TARGETS) and _cargo_builds_outside(own, directory):
            variables["CARGO_TARGET_DIR"] = "target"
    return variables


def _deactivate_borrowed(variables: dict[str, str], own: OwnCheckout) -> None:
    for name, signs in _PYTHONS.items():
        if own.borrows_through(variables.get(name, "")):
            for each in (name, *signs):
                variables.pop(each, None)
    # Every checkout would build in this one place, and each would then test the last one's code.
    for name in (_UV_ENVIRONMENT, *_CARGO_TARGETS):
        if os.path.isabs(shared := variables.get(name, "")):
            del variables[name]
            if moved := own.counterpart(shared):
                variables[name] = moved
    path = variables.get("PATH", os.defpath).split(os.pathsep)
    safe = [each for folder in path for each in _in_place_of(folder, own)]
    # An agent gets our folder even if it is not on PATH.
    if (ours := own_folder()) and ours not in _in_place_of(ours, own):
        safe.append(lone_folder())
    variables["PATH"] = os.pathsep.join(dict.fromkeys(safe))


def _cargo_builds_outside(own: OwnCheckout, directory: str) -> bool:
    """Whether Cargo's settings name a `target-dir` that checkouts would share. The nearest wins."""
    folders = [Path(each, ".cargo") for each in folders_above(directory)]
    folders.append(Path(os.environ.get("CARGO_HOME") or "~/.cargo").expanduser())
    for file in (folder / name for folder in folders for name in ("config", "config.toml")):
        with suppress(OSError, ValueError, KeyError, TypeError):  # Cargo reports a bad file
            target = file.parent.parent / tomllib.loads(file.read_text())["build"]["target-dir"]
            return not is_within(os.path.realpath(target), own.top)
    return False


def _in_place_of(folder: str, own: OwnCheckout) -> list[str]:
    """What stands on the step's PATH where ours has this folder."""
    counterpart, is_borrowed = own.counterpart(folder), own.borrows_through(folder)
    if not (counterpart or is_borrowed):
        return [folder]
    # An environment with none of the project's code only lends tools. So does a home folder that
    # is kept in git.
    if not is_borrowed and (environment_at(folder) or own.counterpart(os.path.expanduser("~"))):
        return [folder]
    if counterpart and own.borrows_through(counterpart):  # a link to it, or a copy
        counterpart = None
    has_us = os.path.realpath(folder) == os.path.realpath(own_folder() or os.devnull)
    return [*filter(None, [counterpart]), *([lone_folder()] if has_us else [])]


def _activate_own(variables: dict[str, str], own: OwnCheckout, directory: str) -> None:
    """Those that aren't there yet go on PATH too, since the script may be about to make one."""
    folders = [os.path.realpath(directory)]
    while folders[-1] != own.top and is_within(folders[-1], own.top):
        folders.append(os.path.dirname(folders[-1]))
    names = dict.fromkeys((variables.get(_UV_ENVIRONMENT) or ".venv", ".venv"))
    places = [os.path.join(folder, name) for folder in folders for name in names]
    # One that is a link to the main checkout's, or a copy of it, is no better than that.
    places = [each for each in places if not own.borrows_through(each)]
    path = [*(os.path.join(each, "bin") for each in places), *variables["PATH"].split(os.pathsep)]
    variables["PATH"] = os.pathsep.join(dict.fromkeys(path))
    if made := next(filter(environment_at, places), None):
        variables["VIRTUAL_ENV"] = made
