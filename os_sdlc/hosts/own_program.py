"""How a host reaches os-sdlc: by its executable, its hooks and its skill."""

import os
import shlex
import sys
import sysconfig
from functools import cache

from os_sdlc.model import Json


@cache
def own_executable() -> str | None:
    """The `os-sdlc` script of this very installation."""
    beside_us = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "os-sdlc")
    if os.path.isfile(beside_us):
        return beside_us
    installed = os.path.join(sysconfig.get_path("scripts"), "os-sdlc")
    return installed if os.path.isfile(installed) else None


def own_folder() -> str | None:
    return os.path.dirname(path) if (path := own_executable()) else None


def hook_group(host: str, matcher: str | None = None, **options: object) -> Json:
    # A whole path, because a hook gets the host's PATH, which may lack a virtual environment.
    program = [path] if (path := own_executable()) else [sys.executable, "-m", "os_sdlc"]
    hook = {"type": "command", "command": shlex.join([*program, "hook", host]), **options}
    return {"matcher": matcher, "hooks": [hook]} if matcher else {"hooks": [hook]}


def skill(launch: str, wait: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "skill.md"), encoding="utf-8") as template:
        return template.read().format(launch=launch, wait=wait)


def agents_path(path: str) -> str:
    """`path`, and after it the folder of our executable."""
    return os.pathsep.join(filter(None, [path, own_folder()]))
