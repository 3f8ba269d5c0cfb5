"""`probe`."""

from os_sdlc.hosts import transcripts as probing
from os_sdlc.text import time_or_none


def probe(transcript: str) -> dict[str, str | None]:
    turn = probing.probe(transcript)
    return {"host": turn.host, "turn": str(turn.state), "at": time_or_none(turn.at)}
