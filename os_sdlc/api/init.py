"""`init`: a copy of a bundled map, and the project's settings, from what its files show."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Initialised
from os_sdlc.errors import Problem, instead_of
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.mapfile.nesting import named_maps
from os_sdlc.model import DEFAULT_MAP
from os_sdlc.settings import project_file
from os_sdlc.system.git import git_or_nothing

_CHECK_VAR = re.compile(r"(?m)^(vars:\n(?:  .*\n)*?  check:).*$")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")


class Toolchain(NamedTuple):
    name: str | None
    check: str
    prepare: str | None = None
    has_tests: bool = True


_UNKNOWN = Toolchain(None, "make test")  # as in the bundled maps


def init(context: Context, name: str | None) -> Initialised:
    bundled, usual = named_maps([]), context.settings().map
    if name is None:
        name = usual if usual in bundled else DEFAULT_MAP
    if name not in bundled:
        remedy = f"use {instead_of(name, bundled)}"
        raise Problem("unknown_map", f"no bundled map is named '{name}'", remedy)
    folder = Path(context.checkout, FOLDER, "maps")
    config = Path(project_file(context.main_checkout()))
    with context.opened(create=True):
        found = None if os.path.lexists(config) else _detect(Path(context.checkout))
        if found:
            _write(config, _settings_text(name, found))
        settings = context.settings()
        path = named_maps([folder])[name]
        if created := path == bundled[name]:
            text = path.read_text(encoding="utf-8")
            # Others get this map too, so a check that only this person has set doesn't count.
            if found or settings.sources.get("vars.check", "").startswith(f"{config}:"):
                text = _CHECK_VAR.sub(rf"\1 # from {FOLDER}/{config.name}", text)
            _write(path := folder / path.name, text)
    return {
        "map": name,
        "path": str(path),
        "created": created,
        "settings_path": str(config),
        "settings_created": bool(found),
        "detected": found.name if found else None,
        "check": found.check if found else None,
        "prepare": found.prepare if found else None,
        "default_map": settings.map,
    }


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _settings_text(map: str, found: Toolchain) -> str:
    return (
        "# The project's settings. Commit this file. `os-sdlc doctor` shows those in force.\n"
        f"map: {map}\n"
        "vars:\n"
        f"  check: {found.check}\n"
        + (f"prepare: {found.prepare}\n" if found.prepare else "# prepare: readies a worktree\n")
    )


def _detect(top: Path) -> Toolchain:
    """A project may test with one tool and install with another."""
    found = [*_toolchains(top), _UNKNOWN._replace(has_tests=False)]
    testing = next((each for each in found if each.has_tests), found[0])
    installs = [each for each in found if each.prepare]
    # One with no tests, such as a package.json for a formatter, doesn't install what tests need.
    needed = [*installs[:1], *[each for each in installs if each.has_tests][:1]]
    prepare = " && ".join(dict.fromkeys(filter(None, (each.prepare for each in needed))))
    return testing._replace(prepare=prepare or None)


def _toolchains(top: Path) -> Iterator[Toolchain]:
    def has(*names: str) -> bool:
        return any((top / name).is_file() for name in names)

    def text(name: str) -> str:
        return (top / name).read_text(encoding="utf-8-sig", errors="replace") if has(name) else ""

    def shares(lock: str) -> bool:
        """One that git ignores is in no worktree."""
        return has(lock) and not git_or_nothing(str(top), "check-ignore", lock)

    extras = _extras_for_tests(text("pyproject.toml"))
    if has("uv.lock") or re.search(r"\[tool\.uv\b|\buv_build\b", text("pyproject.toml")):
        yield Toolchain("uv", "uv run pytest", " --extra ".join(["uv sync", *extras]))
    if has("poetry.lock") or "[tool.poetry" in text("pyproject.toml"):
        yield Toolchain("Poetry", "poetry run pytest", "poetry install")
    if has("package.json", "pnpm-lock.yaml", "package-lock.json"):
        manager, tests = _read_package(text("package.json"))
        if has("pnpm-lock.yaml") or manager == "pnpm":
            locked = " --frozen-lockfile" if shares("pnpm-lock.yaml") else ""
            yield Toolchain("pnpm", "pnpm test", f"pnpm install{locked}", tests)
        elif has("yarn.lock") or manager == "yarn":
            yield Toolchain("Yarn", "yarn test", "yarn install", tests)
        else:
            install = "npm ci" if shares("package-lock.json") else "npm install --no-package-lock"
            yield Toolchain("npm", "npm test", install, tests)
    if has("Cargo.toml"):
        yield Toolchain("Cargo", "cargo test")
    if has("go.mod"):
        yield Toolchain("Go", "go test ./...")
    rules = "\n".join(map(text, ("GNUmakefile", "makefile", "Makefile")))
    for target in ("test", "check"):
        if re.search(rf"(?m)^(?:[\w-]+ +)*{target}(?: +[\w-]+)* *:(?!=)", rules):
            yield Toolchain("make", f"make {target}")
    if has("pyproject.toml", "setup.py", "pytest.ini", "requirements.txt"):
        wanted = [f"-r {name}" for name in _REQUIREMENTS if has(name)]
        section = "[build-system]" if wanted else "[project]"  # an application can't be built
        if has("setup.py") or section in text("pyproject.toml"):
            wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
        # A clean checkout lacks the environment that was made by hand, so it needs its own.
        install = " ".join(["python3 -m venv .venv && .venv/bin/pip install pytest", *wanted])
        has_own = has(".venv/pyvenv.cfg", "venv/pyvenv.cfg")
        yield Toolchain("Python", "python3 -m pytest", install if has_own else None)


def _extras_for_tests(pyproject: str) -> list[str]:
    try:
        extras = tomllib.loads(pyproject)["project"]["optional-dependencies"]
        return [name for name in ("dev", "test", "tests", "testing") if name in extras]
    except (ValueError, KeyError, TypeError):
        return []


def _read_package(text: str) -> tuple[str, bool]:
    """The package manager that a package.json names, and whether it has a script for tests."""
    try:
        package = json.loads(text)
        script = package.get("scripts", {}).get("test", "")
        has_tests = bool(script) and "no test specified" not in script  # what `npm init` writes
        return package.get("packageManager", "").partition("@")[0], has_tests
    except (ValueError, AttributeError, TypeError):
        return "", False
