"""A period, as a person types it."""

import re
from datetime import UTC, datetime, timedelta

from os_sdlc.errors import WrongUsage

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def start_of(typed: str, now: datetime, flag: str = "--since") -> datetime:
    """A length of time before now, or a moment, which is in UTC unless it says otherwise."""
    try:
        if length := re.fullmatch(r"([0-9]{1,5})([mhdw])", typed):
            return now - timedelta(**{_UNITS[length[2]]: int(length[1])})
        moment = datetime.fromisoformat(typed)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise WrongUsage(
            f"{flag} {typed!r} is no period. Write 7d, 12h, 30m or 2026-12-01."
        ) from None


def length_of(typed: str, flag: str) -> timedelta:
    length = re.fullmatch(r"([0-9]{1,5})([smhdw])", typed)
    if not (length and int(length[1])):
        raise WrongUsage(f"{flag} {typed!r} is no length of time. Write 12h, 30m or 2d.")
    return timedelta(**{_UNITS.get(length[2], "seconds"): int(length[1])})
