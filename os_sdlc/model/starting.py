"""A task that is about to be stored."""

from collections.abc import Sequence
from typing import NamedTuple

from os_sdlc.model import Map, Place


class NewTask(NamedTuple):
    """The fields are as in `Implementation`."""

    id: int
    text: str
    map: Map
    place: Place
    key: str | None
    priority: int
    after: Sequence[int]
    base: str | None = None
    start_ref: str | None = None
    start_commit: str | None = None
    parent_id: int | None = None
    parent_dispatch_id: int | None = None
