"""The Client, as the command line sets it up."""

from contextlib import suppress

from os_sdlc.api.client import Client
from os_sdlc.cli import output
from os_sdlc.model.observer import Observer


class Terminal(Observer):
    """The work goes on if whoever reads this has gone."""

    lends_signals = lends_stdin = True

    def warn(self, text: str) -> None:
        with suppress(OSError):
            output.warn(f"warning: {text}")

    def say(self, news: str) -> None:
        with suppress(OSError):
            output.warn(f"os-sdlc: {news}")


def terminal_client(db: str | None) -> Client:
    client = Client(db)
    client.context.observer = Terminal()
    return client
