"""Listening for a browser on this machine."""

import errno
import logging
import socket
from collections.abc import Callable

from flask import Flask
from waitress.server import create_server

from os_sdlc.api.context import Context
from os_sdlc.errors import Problem

ADDRESS = "127.0.0.1"
_THREADS = 16  # enough that requests which wait for a locked ledger leave one to say that we live


def serve(site: Flask, port: int, context: Context, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` gets the URL once it answers."""
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        remedy = f"let it pick a free one: {context.command('web', '--port', 0)}"
        if error.errno == errno.EADDRINUSE:
            raise Problem("port_in_use", f"port {port} is in use", remedy) from None
        raise Problem(
            "port_refused", f"can't listen on port {port}: {error.strerror}", remedy
        ) from None
    # A request that waits for a free thread is nothing to warn a person of.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(site, sockets=[listener], threads=_THREADS)
    announce(f"http://{ADDRESS}:{listener.getsockname()[1]}/")
    server.run()
