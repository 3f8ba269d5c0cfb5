"""Telling a closing step where the work is. Git is slow, so do this outside a transaction."""

from collections.abc import Iterable

from os_sdlc.model import ImplementationState, Json


def with_whereabouts(steps: Iterable[Json]) -> list[Json]:
    placed = [dict(step) for step in steps]
    closing = [
        each for each in placed if each["implementation_state"] != ImplementationState.ACTIVE
    ]
    if here := [step for step in closing if not step["machine"]]:
        from os_sdlc.system.git import inspect_all

        checkouts = inspect_all(step["directory"] for step in here)
        for step in here:
            checkout = checkouts[step["directory"]]
            step.update(branch=checkout.branch or step["branch"], uncommitted=checkout.dirty)
    for step in closing:
        step["instruction"] += f" {_in_words(step)}."
    return placed


def _in_words(step: Json) -> str:
    facts = [
        f"The work is in {step['directory']}",
        step["machine"] and f"on the machine {step['machine']}",
        step["branch"] and f"on the branch {step['branch']}",
        {True: "with uncommitted changes", False: "all committed"}.get(step["uncommitted"]),
    ]
    return ", ".join(filter(None, facts))
