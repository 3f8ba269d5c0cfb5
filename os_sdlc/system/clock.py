"""Telling that this machine has slept: its wall clock went on, and its monotonic one did not."""

import time
from typing import NamedTuple

SLEEP_SECONDS = 5  # a jump of up to this much is a correction of the clock
_TORN_SECONDS = 1


class Reading(NamedTuple):
    boot: str  # only readings of one boot can be compared
    lead_seconds: float  # how far the wall clock is ahead of the monotonic one

    def sleep_since(self, earlier: "Reading") -> float:
        growth = self.lead_seconds - earlier.lead_seconds
        return growth if self.boot == earlier.boot and growth > SLEEP_SECONDS else 0


def read() -> Reading:
    return Reading(_boot(), _lead() + _namespace_offset())


def _lead() -> float:
    while True:
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        if after - before < _TORN_SECONDS:  # or we were suspended between the two clocks
            return wall - after


def _boot() -> str:
    if boot_id := _kernel_file("/proc/sys/kernel/random/boot_id").strip():
        return boot_id
    # Name it by the hour when it began. On macOS it is CLOCK_MONOTONIC that runs on in sleep.
    uptime = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    return f"hour {(time.time() - uptime) // 3600:.0f}"


def _namespace_offset() -> float:
    """What a time namespace adds to the monotonic clock. It would pass for sleep."""
    match _kernel_file("/proc/self/timens_offsets").split():
        case ["monotonic" | "1", seconds, nanoseconds, *_]:
            return int(seconds) + int(nanoseconds) / 1e9
    return 0


def _kernel_file(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(256).decode(errors="replace")
    except OSError:
        return ""
