"""A task's state changes only through its guarded transitions."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from os_sdlc.ledger import tasks
from os_sdlc.model import Source, TaskState
from os_sdlc.workflow.engine.transitions import finish_if_active, reopen_if_resumable

pytestmark = pytest.mark.usefixtures("each_database")

ENDS = [TaskState(name) for name in ("complete", "failed", "cancelled")]


def logged(project, kind):
    return project.sql("SELECT detail FROM events WHERE kind = :kind", kind=kind)


def test_of_those_who_race_to_finish_it_one_wins(project):
    id, states = project.start(), ENDS * 3
    start = Barrier(len(states), timeout=60)

    def attempt(state):
        with project.ledger() as ledger:
            with ledger.reading() as tx:
                seen_active = tasks.get(tx, id)
            now = ledger.now()
            start.wait()
            with ledger.transaction() as tx:
                return finish_if_active(tx, seen_active, state, Source.PERSON, now)

    with ThreadPoolExecutor(len(states)) as pool:
        won = list(pool.map(attempt, states))

    assert won.count(True) == 1
    stored = project.sql("SELECT state FROM implementations")
    assert stored == logged(project, "finished") == [(states[won.index(True)],)]


@pytest.mark.parametrize("state", ENDS)
def test_only_a_complete_one_stays_finished_for_a_caller_with_old_news(project, state):
    id = project.start()
    with project.ledger() as ledger:
        now = ledger.now()
        with ledger.transaction() as tx:
            seen_active = tasks.get(tx, id)
            finish_if_active(tx, seen_active, state, Source.PERSON, now)
            reopened = reopen_if_resumable(tx, seen_active, "again", Source.PERSON, now)
            active = tasks.get(tx, id).active
    assert reopened == active == bool(logged(project, "resumed")) == (state != "complete")
