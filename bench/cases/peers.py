"""Other engines doing our step: a fresh process completes some work, and learns the next."""

import json
from itertools import count

from bench.installing import python_with, temporal_cli
from bench.lab import PROGRAMS, expect, free_port
from bench.report import at_least, ratio
from bench.repository import Repository
from bench.trials import StepLoop


def _against_us(lab, what, advance, times):
    """`advance` completes the step of a number, and returns the next one's and the cost."""
    numbers = count()

    def trial():
        number = next(numbers)
        following, cost = advance(number)
        expect(following == number + 1, f"{what} went from step {number} to {following}")
        return cost

    theirs, ours = lab.alternate(trial, StepLoop(Repository(lab)).stop)
    return ratio(what, theirs, "`subagent-stop`", ours, at_least(times))


def _says_ready(output):
    return "ready" in output.splitlines()


def temporal(lab):
    cli, version = temporal_cli()
    python, _ = python_with("temporalio")
    port = free_port()
    address = f"127.0.0.1:{port}"
    workflow = ["--address", address, "--workflow-id", "run-1"]

    def advance(number):
        result = ["--activity-id", number, "--result", json.dumps("pass")]
        completed = lab.run(cli, "activity", "complete", *workflow, *result)
        asked = lab.run(cli, "workflow", "query", *workflow, "--name", "current", "-o", "json")
        return asked.json["queryResult"][0], completed.cost + asked.cost

    server = [cli, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    with (
        lab.serving(
            *server, "--db-filename", lab.folder() / "db", ready=lambda out: f":{port}" in out
        ),
        lab.serving(python, PROGRAMS / "temporal_worker.py", address, ready=_says_ready),
    ):
        yield _against_us(lab, f"Temporal CLI {version}", advance, 2)


def dbos(lab):
    python, version = python_with("dbos")
    program = [python, PROGRAMS / "dbos_steps.py", lab.folder() / "db"]

    def advance(number):
        done = lab.run(*program, number)
        return done.json["step"], done.cost

    with lab.serving(*program, "serve", ready=_says_ready):
        yield _against_us(lab, f"DBOS {version}", advance, 5)


def langgraph(lab):
    python, version = python_with("langgraph", "langgraph-checkpoint-sqlite")
    program = [python, PROGRAMS / "langgraph_steps.py", lab.folder() / "db"]

    def advance(_):
        done = lab.run(*program, "step")
        return done.json["step"], done.cost

    lab.run(*program, "start")
    yield _against_us(lab, f"LangGraph {version}", advance, 10)
