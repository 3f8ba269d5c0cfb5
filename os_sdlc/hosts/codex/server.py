"""Asking Codex's app server one question."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

from os_sdlc import __version__
from os_sdlc.hosts.json_fields import json_lines
from os_sdlc.model import Json

_TIMEOUT_SECONDS = 20
_GREETING = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"clientInfo": {"name": "os-sdlc", "version": __version__}},
    },
    {"method": "initialized"},
)


def answer_to(method: str, params: Json, environment: Mapping[str, str] | None = None) -> Json:
    """The answer, which has a `result` or an `error`. It is empty if Codex gives none."""
    requests = (*_GREETING, {"id": 2, "method": method, "params": params})
    with (
        suppress(OSError),
        subprocess.Popen(
            ["codex", "app-server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            env=environment,
            start_new_session=True,
        ) as server,
    ):
        assert server.stdin and server.stdout
        # The whole group: a wrapper's child would keep the pipe open.
        timeout = threading.Timer(_TIMEOUT_SECONDS, os.killpg, (server.pid, signal.SIGKILL))
        timeout.daemon = True
        timeout.start()
        try:
            # It stops answering once its input closes, so that stays open until the answer.
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            messages = (message for line in server.stdout for message in json_lines(line))
            answer = next((each for each in messages if each.get("id") == 2), {})
            server.communicate()
            return answer
        finally:
            timeout.cancel()
    return {}
