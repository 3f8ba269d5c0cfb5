"""How a host reaches os-sdlc: by its executable, its hooks and its skill."""

import os
import shlex
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from zlib import crc32

from os_sdlc.model import Json
from os_sdlc.system.files import private_folder

_LONE = "only-os-sdlc-"


@cache
def own_executable() -> str | None:
    """The `os-sdlc` script of this very installation."""
    beside_us = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "os-sdlc")
    if os.path.isfile(beside_us):
        # A hook that named the temporary link would stop working.
        is_lone = _is_lone(os.path.dirname(beside_us)) and os.path.islink(beside_us)
        return os.readlink(beside_us) if is_lone else beside_us
    installed = os.path.join(sysconfig.get_path("scripts"), "os-sdlc")
    return installed if os.path.isfile(installed) else None


def own_folder() -> str | None:
    return os.path.dirname(path) if (path := own_executable()) else None


def lone_folder() -> str:
    """A folder that holds a link to our executable, without the rest of our environment."""
    from tempfile import gettempdir

    executable = str(own_executable())
    folder = os.path.join(
        private_folder(gettempdir()), f"{_LONE}{crc32(os.fsencode(executable)):x}"
    )
    os.makedirs(folder, exist_ok=True)
    with suppress(FileExistsError):
        os.symlink(executable, os.path.join(folder, "os-sdlc"))
    return folder


def _is_lone(folder: str) -> bool:
    return os.path.basename(folder).startswith(_LONE)


def hook_group(host: str, matcher: str | None = None) -> Json:
    # A whole path, because a hook gets the host's PATH, which may lack a virtual environment.
    program = [path] if (path := own_executable()) else [sys.executable, "-m", "os_sdlc"]
    hook = {"type": "command", "command": shlex.join([*program, "hook", host])}
    return {"matcher": matcher, "hooks": [hook]} if matcher else {"hooks": [hook]}


def skill(launch: str, wait: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "skill.md"), encoding="utf-8") as template:
        return template.read().format(launch=launch, wait=wait)


def agents_path(path: str, steps_path: str) -> str:
    """`path`, and after it the folder of our executable: the lone one, if the step has that."""
    ours = next(filter(_is_lone, steps_path.split(os.pathsep)), own_folder())
    return os.pathsep.join(filter(None, [path, ours]))
