"""Asking Codex which hooks it trusts. It alone knows how it fingerprints them."""

import json
import subprocess
import threading
from contextlib import suppress

from os_sdlc import __version__
from os_sdlc.model import Json
from os_sdlc.transcripts.fields import json_lines

_TIMEOUT_SECONDS = 20
_REQUESTS = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"clientInfo": {"name": "os-sdlc", "version": __version__}},
    },
    {"method": "initialized"},
    {"id": 2, "method": "hooks/list", "params": {}},
)


def loaded_hooks() -> list[Json] | None:
    """The hooks that Codex loads here, each with its `trustStatus`. None if it won't say."""
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with (
        suppress(OSError, LookupError, TypeError),
        subprocess.Popen(
            ["codex", "app-server"], stdin=pipe, stdout=pipe, stderr=quiet, text=True
        ) as server,
    ):
        assert server.stdin and server.stdout
        timeout = threading.Timer(_TIMEOUT_SECONDS, server.terminate)
        timeout.daemon = True
        timeout.start()
        # It stops answering once its input closes, so that stays open until we have the answer.
        print(*map(json.dumps, _REQUESTS), sep="\n", file=server.stdin, flush=True)
        for line in server.stdout:
            if answer := next((each for each in json_lines(line) if each.get("id") == 2), None):
                return [hook for place in answer["result"]["data"] for hook in place["hooks"]]
    return None
