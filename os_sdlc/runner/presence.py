"""Whether a runner is at work on this machine, for those who wonder why nothing moves."""

import os
from contextlib import AbstractContextManager

from os_sdlc.ledger.location import Location
from os_sdlc.system.locks import anyone_present_at, present_at

_FILE = "runners"


def announced(location: Location) -> AbstractContextManager[None]:
    return present_at(os.path.join(location.subfolder("locks"), _FILE))


def is_there(location: Location) -> bool:
    return anyone_present_at(os.path.join(location.path_of("locks"), _FILE))
