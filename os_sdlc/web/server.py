"""Serving the whole site to a browser on this machine."""

import errno
import logging
import socket
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from zlib import crc32

from flask import Flask, Response, abort, send_file
from jinja2 import DictLoader
from waitress.server import create_server

from os_sdlc.client import Client
from os_sdlc.errors import Problem
from os_sdlc.model import Json
from os_sdlc.web.actions import Landings, add_actions
from os_sdlc.web.app import application, as_text
from os_sdlc.web.board import add_board
from os_sdlc.web.task import add_task_pages

ADDRESS = "127.0.0.1"
_THREADS = 16  # enough that requests which wait for a locked ledger leave one to say that we live


def site(client: Client, secret: str, landings: Landings, *, steers: bool) -> Flask:
    """Unless it `steers`, it can only be read. Either takes the secret."""
    app = application(client, secret, steers=steers)
    add_board(app, client)
    add_task_pages(app, client)
    if steers:
        add_actions(app, client.db, landings)

    @app.get("/alive")
    def alive() -> Json:
        """It opens no ledger, so it answers at once even while that is locked."""
        ledger = as_text(client.ledger_name)
        return {"ledger": ledger, "may_act": steers}

    _keep_files(app)
    return app


def _keep_files(app: Flask) -> None:
    """An upgrade must not give this release's views the next one's templates and scripts."""
    folder = Path(app.root_path)
    templates = {each.name: each.read_text("utf-8") for each in folder.glob("templates/*.*")}
    files = {each.name: each.read_bytes() for each in folder.glob("static/*.*")}

    def static(filename: str) -> Response:
        data = files[filename] if filename in files else abort(404)
        return send_file(BytesIO(data), download_name=filename, etag=f"{crc32(data):x}")

    app.jinja_env.loader = DictLoader(templates)
    app.view_functions["static"] = static


def serve(site: Flask, port: int, client: Client, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` gets the URL once it answers."""
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        remedy = f"let it pick a free one: {client.command('web', '--port', 0)}"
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
