"""`prune`."""

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Pruned


def prune(context: Context, older_than: str, dry_run: bool) -> Pruned:
    raise NotImplementedError
