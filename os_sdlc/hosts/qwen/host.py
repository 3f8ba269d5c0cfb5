"""Qwen Code."""

from os_sdlc.hosts.acp.host import AcpHost
from os_sdlc.hosts.acp.profile import Profile, Tokens


class Qwen(AcpHost):
    title = "Qwen Code"
    how_to_install = "with Node 22 or later: npm install -g @qwen-code/qwen-code"
    how_to_log_in = "run `qwen` once, or set OPENAI_API_KEY"
    profile = Profile(tokens=Tokens.IN_CHUNKS)
    settings_folder = ".qwen"

    def open_command(self, session_id: str) -> list[str]:
        return ["qwen", "--resume", session_id]
