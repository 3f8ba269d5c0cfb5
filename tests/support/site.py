"""The page, asked in this process."""

from os_sdlc import Client
from os_sdlc.web.actions import Landings
from os_sdlc.web.server import site


def get(path):
    app = site(Client(), "open-sesame", Landings(None), steers=False)
    return app.test_client().get(path, headers={"X-Os-Sdlc-Secret": "open-sesame"})
