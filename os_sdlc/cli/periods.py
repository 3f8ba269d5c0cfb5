"""The start of a period, as a person types it."""

import re
from datetime import UTC, datetime, timedelta

import click

_USUAL_PERIOD = timedelta(days=30)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def read_since(
    context: click.Context, _: click.Parameter, typed: str | None
) -> timedelta | datetime | None:
    """A length of time before now, or a moment, which is in UTC unless it says otherwise."""
    if typed is None:
        return None
    if length := re.fullmatch(r"([0-9]{1,5})([mhdw])", typed):
        return timedelta(**{_UNITS[length[2]]: int(length[1])})
    try:
        moment = datetime.fromisoformat(typed)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        message = f"{typed!r} is no period. Write 7d, 12h, 30m or 2026-12-01."
        raise click.BadParameter(message) from None


def start_of(since: timedelta | datetime | None, now: datetime) -> datetime:
    if isinstance(since, datetime):
        return since
    return now - (_USUAL_PERIOD if since is None else since)
