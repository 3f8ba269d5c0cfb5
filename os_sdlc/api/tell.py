"""`tell`."""

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Told


def tell(context: Context, implementation_id: int, text: str) -> Told:
    raise NotImplementedError
