"""Finding a borrowed environment: a Python that imports the project from another checkout."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from glob import escape, glob
from typing import TYPE_CHECKING, NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import (
    folders_above,
    is_checkout,
    is_python_environment,
    is_within,
    repository_of,
)

if TYPE_CHECKING:
    from os_sdlc.mapfile.scripts.calls import Call

_MOST_BYTES = 1 << 16  # of a file that is read for the paths in it
_SETTLED_SECONDS = 5  # a folder that changed since then may be in the middle of an install
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_PATH = re.compile(r"""[^\s=:'"`;&|<>()]*/[^\s=:'"`;&|<>()]*""")
# These run the project's code in an environment that they make for it.
_MANAGERS = ("uv", "uvx", "poetry", "pipenv", "pdm", "hatch", "pixi", "tox", "nox", "virtualenv")
# These run commands out of a file, any of which may be Python.
_RECIPES = {
    **dict.fromkeys(("make", "gmake"), ("GNUmakefile", "makefile", "Makefile")),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
_ASK_FOR_SITES = (
    "import site; print('\\n'.join(site.getsitepackages()"
    " + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)))"
)


class OwnCheckout(NamedTuple):
    """The checkout that a step runs in, and the main one. Both paths have their links resolved."""

    top: str
    main: str

    @classmethod
    def at(cls, top: str, main: str) -> "OwnCheckout":
        return cls(os.path.realpath(top), os.path.realpath(main))

    def counterpart(self, path: str) -> str | None:
        """If the path leads into another checkout of the repository: the same place in this one."""
        for spelling, other in _checkouts_around(path, self.main):
            if is_within(spelling, self.top):
                return None
            if other:
                return os.path.normpath(os.path.join(self.top, os.path.relpath(spelling, other)))
        return None

    def borrowed_in(self, sites: Iterable[str]) -> str | None:
        """A project of another checkout that these site-packages import in place."""
        for site in sites:
            for project in _editables(site):
                if self.counterpart(project) and not self._is_part_of_environment(project, site):
                    return project
        return None

    def _is_part_of_environment(self, project: str, site: str) -> bool:
        """Pip clones a dependency into the environment, which may lie in the main checkout."""
        environment = os.path.realpath(os.path.join(site, "../../.."))
        is_in_a_checkout = self.counterpart(environment) not in (None, self.top)
        return is_in_a_checkout and is_within(os.path.realpath(project), environment)

    def borrows_through(self, path: str) -> str | None:
        """`borrowed_in` for a virtual environment, its `bin`, or a program in that."""
        environment = environment_at(path)
        return self.borrowed_in(_sites_of(environment)) if environment else None


@lru_cache(maxsize=1024)
def _checkouts_around(path: str, main: str) -> list[tuple[str, str | None]]:
    """The path as it is written and as it resolves, each with the checkout that it lies in."""
    if not os.path.isabs(path):
        return []
    written, real = os.path.normpath(path), os.path.realpath(path)
    # The nearest: a task's worktree lies inside the main checkout, and a user's may lie anywhere.
    tops = [
        folder
        for folder in dict.fromkeys([*folders_above(real), main])
        if folder == main or (is_checkout(folder) and repository_of(folder) == main)
    ]
    return [
        (each, next((top for top in tops if is_within(each, top)), None))
        for each in dict.fromkeys((real, written))
    ]


def environment_at(path: str) -> str | None:
    """The virtual environment that this is, or is the `bin` of, or is a program of."""
    if not os.path.isabs(path):
        return None
    path = os.path.normpath(path)
    # A program's own link is not followed: an environment's Python is a link to the system's.
    is_folder = os.path.isdir(path)
    folder = path if is_folder else os.path.dirname(path)
    folder = os.path.realpath(folder) if os.path.islink(folder) else folder
    if os.path.basename(folder) == "bin":
        folder = os.path.dirname(folder)
    elif not is_folder:
        return None
    return folder if is_python_environment(folder) else None


def _sites_of(environment: str) -> list[str]:
    return glob(os.path.join(escape(environment), "lib", "*", "site-packages"))


def _editables(site: str) -> list[str]:
    try:
        changed = os.stat(site).st_mtime
    except OSError:
        return []
    is_settled = time.time() - changed > _SETTLED_SECONDS
    return (_scan if is_settled else _scan.__wrapped__)(site, changed)


@lru_cache(maxsize=256)
def _scan(site: str, changed: float) -> list[str]:
    """The folders that are installed in place. An install changes `site`, and so the key."""
    projects: list[str] = []
    paths: list[str] = []
    with suppress(OSError):
        for name in sorted(os.listdir(site)):
            if name.endswith(".dist-info"):
                projects += _editable_in(_text(os.path.join(site, name, "direct_url.json")))
            elif name.endswith((".pth", ".egg-link")):  # all that `setup.py develop` leaves
                paths += filter(os.path.isabs, _text(os.path.join(site, name)).splitlines())
    return [*projects, *paths]


def _editable_in(direct_url: str) -> list[str]:
    from urllib.parse import unquote, urlsplit

    with suppress(ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(direct_url)
        if record["dir_info"]["editable"] and (url := urlsplit(record["url"])).scheme == "file":
            folder = unquote(url.path, errors="surrogateescape")
            return [os.path.join(folder, record.get("subdirectory", "")).rstrip("/")]
    return []


def _text(path: str) -> str:
    """Its start; or nothing, if it can't be read, or is no text."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):  # opening a pipe would wait
            with open(path, "rb") as file:
                data = file.read(_MOST_BYTES)
            return "" if b"\0" in data else os.fsdecode(data)
    return ""


def refuse_borrowed(
    check: str, directory: str, variables: Mapping[str, str], own: OwnCheckout
) -> None:
    """Raise if the check would use a borrowed environment, though none is on its PATH."""
    _Inspection(directory, variables, own).script(check)


class _Inspection:
    """Follows a check into the shell scripts and the recipes that it runs."""

    def __init__(self, directory: str, variables: Mapping[str, str], own: OwnCheckout) -> None:
        self._directory, self._variables, self._own = directory, dict(variables), own
        self._read: set[str] = set()
        self._chose_its_python = False  # if so, PATH no longer says which it runs

    def script(self, text: str) -> None:
        from os_sdlc.mapfile.scripts.reading import read

        for call in read(text).calls:
            self._call(call)

    def _call(self, call: "Call") -> None:
        written = list(map(self._expanded, call.written))
        words = written[len(written) - len(call.words) :] if call.script is None else []
        program = words[0] if words else ""
        if program in ("echo", "printf"):
            return
        for word in written:
            name, is_assignment, value = word.partition("=")
            if is_assignment and name in call.sets:
                self._variables[name] = self._expanded(value)
            self._paths([word, value, *_PATH.findall(word)])
        names = list(map(os.path.basename, written))
        if program == "cd" and len(words) == 2 and os.path.isdir(self._whole(words[1])):
            self._directory = self._whole(words[1])
        elif os.path.basename(program) == "activate" or words[1:3] == ["-m", "venv"]:
            self._chose_its_python = True
        elif managed := set(names[: len(names) - len(words) + 1]).intersection(_MANAGERS):
            self._chose_its_python |= "virtualenv" in managed or words[1:2] in (["sync"], ["venv"])
        elif program:
            self._program(program)

    def _expanded(self, word: str) -> str:
        word = _VARIABLE.sub(lambda it: self._variables.get(it[1] or it[2], it[0]), word)
        return os.path.expanduser(word)

    def _whole(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._directory, path))

    def _paths(self, words: Iterable[str]) -> None:
        for path in (self._whole(word) for word in dict.fromkeys(words) if "/" in word):
            with suppress(OSError, ValueError):  # a word need not be a possible path
                if project := self._own.borrows_through(path):
                    environment = os.path.realpath(str(environment_at(path)))
                    raise _borrowed(f"the environment {environment}", project)

    def _program(self, program: str) -> None:
        name = os.path.basename(program)
        if name in _RECIPES:
            for file in _RECIPES[name]:
                text = re.sub(r"(?m)#.*", "", _text(self._whole(file)))
                text = re.sub(r"\$\((\w+)\)", r"${\1}", text)
                self._paths(map(self._expanded, _PATH.findall(text)))
            self._program("python" if self._find("python") else "python3")
        elif not (path := self._find(program)) or path in self._read:
            return
        elif _PYTHON.fullmatch(name):
            self._python(path)
        else:
            self._read.add(path)
            self._file(path)

    def _find(self, program: str) -> str | None:
        on_path = None
        if "/" not in program and not self._chose_its_python:
            on_path = shutil.which(program, path=self._variables.get("PATH", os.defpath))
        # `sh check.sh` runs a file that is neither on PATH nor executable.
        return on_path or next(filter(os.path.isfile, [self._whole(program)]), None)

    def _file(self, path: str) -> None:
        text = _text(path)
        first = text.partition("\n")[0]
        interpreter = first[2:].split() if first.startswith("#!") else []
        if python := next(
            (it for it in interpreter if _PYTHON.fullmatch(os.path.basename(it))), ""
        ):
            self._program(python)
        elif is_within(path, self._own.top):
            if not interpreter or any(word.endswith("sh") for word in interpreter):
                self.script(text)
        elif os.path.basename(os.path.dirname(path)) == "shims":  # as pyenv's are
            if os.path.exists(beside := os.path.join(os.path.dirname(path), "python")):
                self._python(beside)
        elif text.startswith("#!/bin/sh\n'''exec'"):  # for a Python whose path is long
            self._paths(_PATH.findall(text.split("\n")[1]))

    def _python(self, path: str) -> None:
        self._paths([path])
        environment = environment_at(path)
        settings = _text(os.path.join(environment, "pyvenv.cfg")) if environment else ""
        if re.search(r"(?mi)^include-system-site-packages\s*=\s*false", settings):
            return
        # What it has installed itself comes before what it sees of the system's.
        sites = _sites_of(environment) if environment else []
        projects = (each for site in sites for each in _editables(site))
        if any(is_within(os.path.realpath(each), self._own.top) for each in projects):
            return
        # Our own variables differ for each step, so they would keep the cache from ever hitting.
        variables = tuple(it for it in self._variables.items() if not it[0].startswith("OS_SDLC_"))
        for site in _ask_for_sites(path, self._directory, variables):
            if project := self._own.borrowed_in([site]):
                raise _borrowed(f"{path}, with its environment {site}", project)


@lru_cache(maxsize=64)
def _ask_for_sites(
    python: str, directory: str, variables: tuple[tuple[str, str], ...]
) -> list[str]:
    """This Python's site-packages. Only it can tell: it may be a shim, or use a user's as well."""
    try:
        done = subprocess.run(
            [python, "-c", _ASK_FOR_SITES],
            cwd=directory,
            env=dict(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return os.fsdecode(done.stdout).splitlines()


def _borrowed(what: str, project: str) -> Problem:
    message = f"the check would use {what}, which imports {project} in place of the task's code"
    remedy = (
        "give each checkout a .venv of its own with `prepare`, such as `uv sync`, "
        "and name no other environment in the check"
    )
    return Problem("borrowed_environment", message, remedy)
