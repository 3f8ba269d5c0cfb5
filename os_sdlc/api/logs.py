"""`logs`."""

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Logs


def logs(context: Context, implementation_id: int, raw: bool) -> Logs:
    raise NotImplementedError
