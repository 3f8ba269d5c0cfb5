"""Whether this process runs inside a gate, and so has that gate's slot."""

import os

from os_sdlc.system.locks import is_held

PARENT_VARIABLE = "OS_SDLC_GATE_TICKET"


def is_inside_a_gate() -> bool:
    parent = os.environ.get(PARENT_VARIABLE, "")
    return bool(parent) and is_held(parent)
