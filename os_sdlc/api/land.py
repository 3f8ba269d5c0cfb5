"""`land`."""

from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Landed
from os_sdlc.api.requests import LandOptions


def land(context: Context, ids: Sequence[int], everything: bool, options: LandOptions) -> Landed:
    raise NotImplementedError
