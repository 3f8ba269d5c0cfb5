"""The whole site."""

from flask import Flask

from os_sdlc.api.client import Client
from os_sdlc.model import Json
from os_sdlc.web import guard
from os_sdlc.web.actions import add_actions
from os_sdlc.web.application import application, as_text
from os_sdlc.web.board import add_board
from os_sdlc.web.landings import Landings
from os_sdlc.web.task import add_task_pages


def site(client: Client, secret: str | None, landings: Landings) -> Flask:
    """With no secret, it can only be read."""
    app = application(client.context, steers=secret is not None)
    add_board(app, client, landings)
    add_task_pages(app, client, landings)
    if secret:
        add_actions(app, client.context.db, secret, landings)

    @app.get("/alive")
    def alive() -> Json:
        """It opens no ledger, so it answers at once even while that is locked."""
        ledger = as_text(str(client.context.location))
        return {"ledger": ledger, "may_act": guard.has_the_secret(secret)}

    return app
