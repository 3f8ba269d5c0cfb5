"""`diff`."""

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Diff


def diff(context: Context, implementation_id: int) -> Diff:
    raise NotImplementedError
