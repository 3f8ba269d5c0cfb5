"""What a task costs the runner does not grow with the backlog."""

import json

import pytest

from os_sdlc import Client
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model.observer import Observer
from tests.support.commands import DONE, held
from tests.support.programs import pid_in
from tests.support.project import finish

ONE_STEP = "nodes: {one: {edges: {done: complete}}}"
MEASURED = 6


class Meter(Observer):
    """Notes how many rows the ledger has given out, at the start of each dispatch."""

    def __init__(self, monkeypatch):
        self.rows, self.at_starts = 0, []
        real = Transaction.rows

        def counted(tx, sql, /, **parameters):
            found = real(tx, sql, **parameters)
            self.rows += len(found)
            return found

        monkeypatch.setattr(Transaction, "rows", counted)

    def dispatch_changed(self, dispatch):
        if dispatch.pending:
            self.at_starts.append(self.rows)


@pytest.mark.parametrize("shape", ["one job", "taking turns", "chain"])
def test_a_task_reads_no_more_rows_in_a_long_backlog(project, monkeypatch, shape):
    size = 2000
    chained = shape == "chain"
    backlog = [
        {"task": f"Task {n}", "key": f"k{n}", "after": [f"k{n - 1}"] if n and chained else []}
        for n in range(size)
    ]
    file = project.write("../tasks.json", json.dumps(backlog))
    project.ok("start", "--backlog", file, "--map", project.write("../one.yaml", ONE_STEP))
    client, meter = Client(), Meter(monkeypatch)
    client.report_to(meter)
    no_rows = {"implementations": []}  # the real summary has a row for each
    monkeypatch.setattr("os_sdlc.api.run.summarise", lambda *_: no_rows)
    agent = f"[ $OS_SDLC_IMPLEMENTATION = {MEASURED} ] && exit 75; {DONE}"
    client.run(jobs=1 if shape == "one job" else 4, agent_command=agent)
    assert len(meter.at_starts) == MEASURED
    # One reading of the backlog would be more than all of these tasks may take.
    assert meter.at_starts[-1] - meter.at_starts[1] < size


def test_an_urgent_task_that_is_started_meanwhile_goes_next(project, each_database):
    for _ in range(3):
        project.start(ONE_STEP)
    agent = f"echo $OS_SDLC_IMPLEMENTATION >> order; {held('agent')}; {DONE}"
    runner = project.spawn("run", "--agent-command", agent)
    pid_in(project.root / "agent.pid")
    project.start(ONE_STEP, "--priority", 5)
    project.ok("cancel", 2)
    project.write("agent.go", "")
    finish(runner)
    assert (project.root / "order").read_text().split() == ["1", "4", "3"]
