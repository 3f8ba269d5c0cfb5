"""How a host reaches os-sdlc: by its executable, its hooks and its skill."""

import os
import shlex
import sys
import sysconfig
from functools import cache
from pathlib import Path

from os_sdlc.model import Json


@cache
def own_executable() -> Path | None:
    """The `os-sdlc` script of this very installation."""
    beside_us = [Path(sys.argv[0]).absolute().parent, Path(sysconfig.get_path("scripts"))]
    return next((path for folder in beside_us if (path := folder / "os-sdlc").is_file()), None)


def hook_group(host: str, matcher: str | None = None, **options: object) -> Json:
    # A whole path, because a hook gets the host's PATH, which may lack a virtual environment.
    program = [str(path)] if (path := own_executable()) else [sys.executable, "-m", "os_sdlc"]
    hook = {"type": "command", "command": shlex.join([*program, "hook", host]), **options}
    return {"matcher": matcher, "hooks": [hook]} if matcher else {"hooks": [hook]}


def skill(launch: str, wait: str) -> str:
    template = Path(__file__).with_name("skill.md").read_text(encoding="utf-8")
    return template.format(launch=launch, wait=wait)


def agents_path(path: str) -> str:
    """`path`, and after it the folder of our executable."""
    executable = own_executable()
    return os.pathsep.join(filter(None, [path, str(executable.parent) if executable else ""]))
