"""A scratch git repository, and the installed product's commands run in it."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise

from bench.claude import KB, Agent, new_session
from bench.lab import expect

TASK = "Add CSV export to the orders page, with the columns that the table shows."
HANDOFF = "Added the exporter and its tests. Quoting follows RFC 4180; dates are ISO 8601. " * 4

# Two agents that pass the work to and fro, so that there is always a next step.
ENDLESS = {
    "defaults": {"max_visits": 10_000},
    "nodes": {
        "programmer": {"edges": {"done": "reviewer"}},
        "reviewer": {"edges": {"done": "programmer", "accept": "complete"}},
    },
}


def chain(length, verdict="done", **node):
    """A map of like nodes in a row. A node that fails is tried again."""
    names = [*(f"step{number}" for number in range(1, length + 1)), "complete"]
    nodes = {
        name: {**node, "edges": {verdict: following, "error": name}}
        for name, following in pairwise(names)
    }
    return {"nodes": nodes}


class Repository:
    def __init__(self, lab):
        self.lab = lab
        self.root = lab.folder()
        self.session = new_session(lab)
        self.ledger = self.root / ".os-sdlc" / "ledger.db"
        self.git("init", "-b", "main")
        self.commit("Begin")

    def git(self, *arguments, checkout=None):
        return self.lab.run("git", *arguments, cwd=checkout or self.root).out.strip()

    def commit(self, subject, checkout=None):
        self.git("add", "--all", checkout=checkout)
        self.git("commit", "--allow-empty", "-m", subject, checkout=checkout)

    def worktree(self, task_id):
        return self.root / ".os-sdlc" / "worktrees" / str(task_id)

    def call(self, *arguments):
        return self.lab.run(self.lab.os_sdlc, *arguments, "--json", cwd=self.root)

    def start(self, map, *options):
        path = self.lab.root / "feature.yaml"
        path.write_text(json.dumps(map))
        return self.call("start", TASK, "--map", path, *options).json["implementation_id"]

    def hand_out(self, *task_ids):
        return [each["dispatch_id"] for each in self.call("next-step", *task_ids).json["steps"]]

    def claim(self, dispatch_id, transcript_size=50 * KB):
        agent = Agent.in_session(self.session)
        agent.work(dispatch_id, transcript_size)
        self.claim_as(agent, dispatch_id)
        return agent

    def claim_as(self, agent, dispatch_id):
        identity = ["--agent-id", agent.id, "--transcript", agent.transcript]
        done = self.call("subagent-start", dispatch_id, *identity)
        expect(done.json["dispatch_id"] == dispatch_id, done)
        return done

    def settle(self, dispatch_id, verdict="done"):
        done = self.call("subagent-stop", dispatch_id, "--verdict", verdict, "--content", HANDOFF)
        expect(done.json["accepted"] is True and done.json["next"], done)
        return done

    def hook(self, agent):
        """The agent's SubagentStop hook, which must have nothing to say."""
        payload = agent.stop_payload(self.root)
        done = self.lab.run(self.lab.os_sdlc, "hook", "claude", cwd=self.root, stdin=payload)
        expect(not done.out, done)
        return done.cost

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.ledger)) as db, db:
            return db.execute(statement, parameters).fetchall()
