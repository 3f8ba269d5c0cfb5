"""Codex's logs and transcripts, in words."""

from os_sdlc.hosts.narration import Narrator


class CodexNarrator(Narrator):
    pass
