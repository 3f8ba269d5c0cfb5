"""Telling a closing step where the work is. Git is slow, so do this outside a transaction."""

from collections.abc import Iterable

from os_sdlc.model import ImplementationState, Json


def with_whereabouts(steps: Iterable[Json]) -> list[Json]:
    looked: dict[str, Json] = {}  # many implementations can share one directory
    return [
        step
        if step["implementation_state"] == ImplementationState.ACTIVE
        else _placed(step, looked)
        for step in steps
    ]


def _placed(step: Json, looked: dict[str, Json]) -> Json:
    from os_sdlc.system.git import inspect

    directory = step["directory"]
    if not step["machine"] and directory not in looked:
        checkout = inspect(directory)
        looked[directory] = {
            "branch": checkout.branch or step["branch"],
            "uncommitted": checkout.dirty,
        }
    step = step if step["machine"] else {**step, **looked[directory]}
    facts = [
        f"The work is in {directory}",
        step["machine"] and f"on the machine {step['machine']}",
        step["branch"] and f"on the branch {step['branch']}",
        {True: "with uncommitted changes", False: "all committed"}.get(step["uncommitted"]),
    ]
    return {**step, "instruction": f"{step['instruction']} {', '.join(filter(None, facts))}."}
