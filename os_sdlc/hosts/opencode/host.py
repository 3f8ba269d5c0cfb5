"""OpenCode."""

import sys

from os_sdlc.hosts.acp.host import AcpHost
from os_sdlc.hosts.acp.profile import Profile, Tokens
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.opencode import asking


class OpenCode(AcpHost):
    title = "OpenCode"
    how_to_install = "npm install -g opencode-ai"
    how_to_log_in = "opencode auth login"
    flags = ("acp",)
    profile = Profile(asking_mode=None, agents_are_modes=True, tokens=Tokens.UNKNOWN)
    reports_cost = True
    settings_folder = ".opencode"
    other_settings = ("opencode.json", "opencode.jsonc")

    def argv(self, launch: Launch) -> list[str]:
        return [sys.executable, "-I", asking.__file__, *super().argv(launch)]

    def open_command(self, session_id: str) -> list[str]:
        return ["opencode", "--session", session_id]
