"""`probe`."""

from os_sdlc.text import time_or_none
from os_sdlc.transcripts import probe as probing


def probe(transcript: str) -> dict[str, str | None]:
    turn = probing.probe(transcript)
    return {"host": turn.host, "turn": str(turn.state), "at": time_or_none(turn.at)}
