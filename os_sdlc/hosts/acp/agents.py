"""The agents that we know to speak the protocol, and how each is started.

Many commands load these hosts and start no agent, so what reads their settings is loaded late.
"""

import shutil
import sys

from os_sdlc.hosts.acp import opencode_launcher
from os_sdlc.hosts.acp.host import AcpHost
from os_sdlc.hosts.acp.protocol import Profile, Tokens
from os_sdlc.hosts.launch import Launch


class OpenCode(AcpHost):
    title = "OpenCode"
    how_to_install = "npm install -g opencode-ai"
    how_to_log_in = "opencode auth login, and set `model` in opencode.json"
    flags = ("acp",)
    profile = Profile(
        asking_mode=None, agents_are_modes=True, picks_a_model=True, tokens=Tokens.UNKNOWN
    )
    reports_cost = True
    settings_folder = ".opencode"
    other_settings = ("opencode.json", "opencode.jsonc")

    def program(self, hidden: str = "") -> list[str]:
        launcher = [sys.executable, "-I", opencode_launcher.__file__, hidden]
        return [*launcher, shutil.which(self.name) or self.name, *self.flags]

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.acp import opencode_settings

        return [*self.program(opencode_settings.hidden_file(launch)), *launch.arguments]

    def defines_agent(self, launch: Launch) -> bool:
        from os_sdlc.hosts.acp import opencode_settings

        return launch.node.agent in opencode_settings.agents_of(launch)

    def open_command(self, session_id: str) -> list[str]:
        return ["opencode", "--session", session_id]


class Gemini(AcpHost):
    title = "Gemini CLI"
    how_to_install = "npm install -g @google/gemini-cli"
    how_to_log_in = "run `gemini` once, or set GEMINI_API_KEY"
    profile = Profile(title_is_the_command=True, notice_prefixes=("[MODE_UPDATE]",))
    settings_folder = ".gemini"

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.acp import gemini_settings

        gemini_settings.require_restrictions(launch)
        # It refuses by itself to write outside its folders.
        handoffs = launch.location.subfolder("handoffs")
        return [*super().argv(launch), f"--include-directories={handoffs}"]

    def open_command(self, session_id: str) -> list[str]:
        return ["gemini", "--resume", session_id]


class Qwen(AcpHost):
    title = "Qwen Code"
    how_to_install = "with Node 22 or later: npm install -g @qwen-code/qwen-code"
    how_to_log_in = "run `qwen` once, or set OPENAI_API_KEY"
    profile = Profile(tokens=Tokens.IN_CHUNKS)
    settings_folder = ".qwen"

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.acp import qwen_settings

        paths = [f"{name}={path}" for name, path in qwen_settings.variables(launch).items()]
        program, *arguments = super().argv(launch)
        return ["env", *paths, shutil.which(program) or program, *arguments]

    def open_command(self, session_id: str) -> list[str]:
        return ["qwen", "--resume", session_id]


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

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.acp import copilot_settings

        copilot_settings.require_restrictions(launch)
        return super().argv(launch)

    def open_command(self, session_id: str) -> list[str]:
        return ["copilot", f"--resume={session_id}"]
