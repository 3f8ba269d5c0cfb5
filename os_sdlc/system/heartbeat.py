"""A file whose time tells, after a kill, when its owner died."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

BEAT_SECONDS = 0.1


@contextmanager
def keeping_fresh(path: str) -> Iterator[None]:
    done = threading.Event()

    def touch() -> None:
        with suppress(OSError):
            os.utime(path)

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            touch()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        touch()
