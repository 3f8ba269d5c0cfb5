"""One agent under the runner, which tries some commands and reports what came of them."""

import json
from typing import NamedTuple

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, shell

REVIEW = "nodes: {review: {agent: reviewer, edges: {done: complete}}}"


class Tried(NamedTuple):
    outputs: list
    request: dict  # the agent's first to the API

    @property
    def prompt(self):
        return json.dumps(self.request)


def tried(stage, host, *commands, arguments=()):
    outputs = []

    def agent(host, id, brief):
        for command in commands:
            outputs.append((yield shell(host, command)))
        yield Say("Tried.\nverdict: done")

    result = stage.run(casting(None, agent), "os-sdlc", "run", "--host", host, "--", *arguments)
    assert result.status == 0, result
    return Tried(outputs, next(each for each in stage.model.requests if "dispatch 1" in str(each)))


def refusal(stage, host, *arguments):
    """The error of a run that must spend no dispatch."""
    result = stage.run(None, "os-sdlc", "run", "--json", "--host", host, "--", *arguments)
    assert (result.status, stage.project.history()["dispatches"]) == (1, []), result
    assert not stage.model.requests
    return result.json["error"]


def was_made(project, name):
    return any(project.root.rglob(name))
