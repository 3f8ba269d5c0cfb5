"""What a row asks of a person, and the commands that they might type."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.ledger import maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    Action,
    Activity,
    Dispatch,
    Implementation,
    ImplementationState,
    LandingState,
    Worker,
)
from os_sdlc.model.phrases import why_in_words
from os_sdlc.workflow.reviewing import landing_of, review_of

if TYPE_CHECKING:
    from os_sdlc.ledger.dependencies import Predecessor
    from os_sdlc.model.rows import Needs
    from os_sdlc.model.steps import Why


def _no_needs() -> "Needs":
    return {"question": None, "background": None, "verdicts": [], "commands": []}


def while_awaiting(
    tx: Transaction, implementation: Implementation, awaited: "Sequence[Predecessor]"
) -> "tuple[str, Needs]":
    needs = _no_needs()
    from os_sdlc.workflow.choices import if_stranded

    if stranded := if_stranded(tx.location, implementation, awaited):
        needs["question"], needs["commands"] = stranded
    return Action.AWAIT_DEPENDENCIES, needs


def while_stuck(
    tx: Transaction, implementation: Implementation, problem: Problem
) -> "tuple[str, Needs]":
    needs = _no_needs()
    if not implementation.active:
        return implementation.state, needs
    cancel = tx.location.command("cancel", implementation.id)
    question = f"It can't go on: {problem.message}. Upgrade os-sdlc, or cancel it."
    return Action.AWAIT_HUMAN, {**needs, "question": question, "commands": [cancel]}


def needs_of(
    tx: Transaction,
    implementation: Implementation,
    dispatch: Dispatch | None,
    failure: Dispatch | None,
    deciding: "list[Why]",
) -> "Needs":
    command = tx.location.command
    needs = _no_needs()
    if dispatch and dispatch.unattended:
        return {**needs, "commands": [command("run", implementation.id)]}
    from os_sdlc.workflow.going_on import resume_command

    if dispatch and dispatch.activity == Activity.NEEDS_RESPONSE:
        if dispatch.worker != Worker.PERSON:
            return {**needs, "question": "Its agent waits at a permission prompt in the host."}
        node = maps.of(tx, implementation).nodes[dispatch.node]
        others = [each for each in deciding if not failure or each["dispatch_id"] != failure.id]
        from os_sdlc.workflow.choices import answer_commands

        needs = {
            "question": node.text,
            "background": why_in_words(others) or None,
            "verdicts": node.verdicts,
            "commands": answer_commands(tx.location, dispatch, node),
        }
    elif implementation.state == ImplementationState.FAILED:
        resume = resume_command(tx, implementation)
        needs["commands"] = [resume] if resume else []
        if resume != command("resume", implementation.id):
            return needs  # its parent no longer waits, so a late handoff would not reach it
    elif landing_of(tx.location, implementation) == LandingState.READY:
        return {**needs, "commands": review_of(tx, implementation).commands()}
    if needs["commands"] and failure:
        from os_sdlc.workflow.accepting import acceptable

        for late in acceptable(tx, implementation):
            needs["commands"].append(command("resume", implementation.id, "--accept", late.id))
    return needs
