"""Reading a backlog as `start` does, with a mapping of keys to texts for the ledger."""

from textwrap import dedent

import pytest

from os_sdlc.backlog.entries import BacklogMistakes, Listing
from os_sdlc.backlog.links import check_links, recognise, settle_blockers
from os_sdlc.backlog.read import read, with_keys
from os_sdlc.errors import Problem


def listed(text, name="stdin", stored=None, tracker=None):
    listing = Listing(mistakes := BacklogMistakes(name), lambda: tracker)
    read(text if isinstance(text, bytes) else dedent(text).encode(), listing)
    listing.entries = with_keys(listing.entries, mistakes)
    recognise(listing, stored or {})
    listing.entries = settle_blockers(listing, stored or {})
    check_links(listing.entries, stored or {}, mistakes)
    mistakes.raise_any()
    return listing


def entries(text, name="stdin", **more):
    return listed(text, name, **more).entries


def tasks(text, name="stdin"):
    return [each.text for each in entries(text, name)]


def problems(text, name="stdin"):
    with pytest.raises(Problem) as raised:
        entries(text, name)
    assert raised.value.code == "invalid_backlog"
    return raised.value.mistakes


def waits(listing):
    return {each.key: sorted({name for name, _ in each.after or ()}) for each in listing.entries}


def skipped(listing):
    return [(each.title, each.reason) for each in listing.skipped]


def warnings(listing):
    return [each.message for each in sorted(listing.mistakes.warnings)]
