"""`answer`."""

import os
from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.describing import ending, standing
from os_sdlc.api.replies import Answered
from os_sdlc.errors import WrongUsage
from os_sdlc.ledger import dispatches, implementations
from os_sdlc.system.inputs import handed_in
from os_sdlc.workflow import answering, callers


def answer(context: Context, words: Sequence[int | str], task: int | None, note: str) -> Answered:
    """`words` are the dispatch's id and the verdict; with `task`, only the verdict."""
    names_a_dispatch = len(words) == 2 and str(words[0]).strip().isdecimal()
    if not (names_a_dispatch if task is None else len(words) == 1):
        raise WrongUsage("Give ID VERDICT, or --task IMPL VERDICT.")
    verdict, note = str(words[-1]), handed_in("note", note, None)
    with context.opened() as (ledger, now), ledger.transaction() as tx:
        caller = callers.identify_steering(tx, os.environ, "answer")
        if task is None:
            question = answering.question_numbered(tx, int(words[0]))
        else:
            question = answering.question_of(tx, task)
        accepted = answering.answer(tx, caller, question.id, verdict, note, now)
        question = dispatches.get(tx, question.id)
        advice = answering.if_mistaken(tx, question, accepted) if task is None else None
        implementation = implementations.get(tx, question.implementation_id)
    if not accepted and verdict.strip().lower() != question.verdict:
        ended = question.reason or f"the answer {question.verdict}"
        ledger.warn(
            f"your answer {verdict} was not taken: question {question.id} had ended with {ended}"
        )
    return {**ending(question, accepted), **standing(implementation), "advice": advice}
