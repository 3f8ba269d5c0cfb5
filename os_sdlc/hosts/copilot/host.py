"""GitHub Copilot CLI."""

from os_sdlc.hosts.acp.host import AcpHost
from os_sdlc.hosts.acp.profile import Profile, Tokens


class Copilot(AcpHost):
    title = "Copilot CLI"
    how_to_install = "npm install -g @github/copilot"
    how_to_log_in = "copilot login"
    profile = Profile(
        asking_mode="https://agentclientprotocol.com/protocol/session-modes#agent",
        notice_prefixes=("Error: ", "Warning: ", "Info: "),
        error_prefix="Error: ",
        tokens=Tokens.SESSION,
    )
    other_settings = (".github/copilot", ".github/hooks", ".github/agents", ".mcp.json")

    def open_command(self, session_id: str) -> list[str]:
        return ["copilot", f"--resume={session_id}"]
