"""Gemini CLI. We never pass `--skip-trust`: which folders it trusts is the person's to say."""

from os_sdlc.hosts.acp.host import AcpHost
from os_sdlc.hosts.acp.profile import Profile
from os_sdlc.hosts.launch import Launch


class Gemini(AcpHost):
    title = "Gemini CLI"
    how_to_install = "npm install -g @google/gemini-cli"
    how_to_log_in = "run `gemini` once, or set GEMINI_API_KEY"
    profile = Profile(title_is_the_command=True, notice_prefixes=("[MODE_UPDATE]",))
    settings_folder = ".gemini"

    def argv(self, launch: Launch) -> list[str]:
        # It refuses by itself to write outside its folders.
        handoffs = launch.location.subfolder("handoffs")
        return [*super().argv(launch), f"--include-directories={handoffs}"]

    def open_command(self, session_id: str) -> list[str]:
        return ["gemini", "--resume", session_id]
