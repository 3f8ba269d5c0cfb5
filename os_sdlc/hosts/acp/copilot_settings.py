"""Copilot's restrictions that a worktree lacks."""

from pathlib import Path

from os_sdlc.hosts.acp import settings_files as files
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.settings import in_main_checkout

_FILES = (".github/copilot/settings*.json", ".github/hooks/*.json")
_RESTRICTING = (
    *("deniedUrls", "disabledMcpServers", "disabledSkills"),
    *("hooks.preToolUse", "hooks.PreToolUse", "hooks.permissionRequest"),
)


def require_restrictions(launch: Launch) -> None:
    here = Path(launch.directory).resolve()
    if (main := in_main_checkout(here)) == here:
        return
    for file in sorted(file for pattern in _FILES for file in main.glob(pattern)):
        hidden, seen = files.read(file), files.read(here / file.relative_to(main))
        for key in _RESTRICTING:
            if files.beyond(hidden, [seen], key):
                raise files.lacked(key, file, here)
