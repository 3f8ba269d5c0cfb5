"""Codex."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from os_sdlc.errors import Problem
from os_sdlc.hosts.codex import IDENTITY_VARIABLES, home, transcripts
from os_sdlc.hosts.codex.transcripts import CodexNarrator
from os_sdlc.hosts.narration import Narrator
from os_sdlc.hosts.protocol import Hooks, Host, Identity, Transcripts

if TYPE_CHECKING:
    from os_sdlc.hosts.launch import Launch
    from os_sdlc.hosts.session import Report, Session
    from os_sdlc.hosts.setup import Setup


class Codex(Host):
    title = "Codex"
    how_to_install = "npm install -g @openai/codex"
    restricting_arguments = (
        *(r"\S*read-only\S*", r"\S*default_permissions", "-p", "--profile", "--disable"),
    )
    identity_variables = IDENTITY_VARIABLES
    settings_folder = ".codex"

    def argv(self, launch: Launch) -> list[str]:
        from os_sdlc.hosts.codex.launch import argv

        return argv(launch)

    def session(self, launch: Launch, brief: str) -> Session:
        from os_sdlc.hosts.codex.launch import CodexSession, prompt

        saved = "--ephemeral" not in launch.arguments
        return CodexSession(prompt(launch, brief), saved=saved, resumes=launch.session_id)

    def explain_exit(self, report: Report, status: int, stderr_tail: str) -> Report:
        from os_sdlc.hosts.codex.launch import explained_by_rollout
        from os_sdlc.hosts.session import explain_by_stderr

        return explain_by_stderr(explained_by_rollout(report), status, stderr_tail)

    def defines_agent(self, launch: Launch) -> bool:
        from os_sdlc.hosts.codex.launch import agent_file

        return agent_file(launch) is not None

    def check_login(self, arguments: Sequence[str]) -> None:
        from pathlib import Path

        from os_sdlc.hosts.codex import config

        if "not logged in" not in self.ask("login", "status").stderr.lower():
            return
        # `login status` knows nothing of API keys in the environment, or of other providers.
        settings = config.combined(config.persons_layers(Path.cwd(), arguments))
        elsewhere = settings.get("model_provider", "openai") != "openai" or "--oss" in arguments
        if not elsewhere and not os.environ.get("CODEX_API_KEY"):
            raise Problem("host_logged_out", "Codex is not logged in", "codex login")

    def narrator(self) -> Narrator:
        return CodexNarrator()

    def open_command(self, session_id: str) -> list[str]:
        return ["codex", "resume", session_id]

    def identity(self, environment: Mapping[str, str]) -> Identity | None:
        thread_id = environment.get("CODEX_THREAD_ID")
        return Identity(environment.get("CODEX_SESSION_ID"), thread_id) if thread_id else None

    def is_sandboxing_us(self) -> bool:
        return bool(os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"))

    def home(self) -> str:
        return home()

    @property
    def hooks(self) -> Hooks:
        from os_sdlc.hosts.codex import hooks

        return hooks

    @property
    def transcripts(self) -> Transcripts:
        return transcripts

    @property
    def setup(self) -> Setup:
        from os_sdlc.hosts.codex.setup import CodexSetup

        return CodexSetup()
