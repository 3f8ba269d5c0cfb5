"""Tasks at a `pull_request` node, with the pauses between its looks in the test's hands."""

import signal

from os_sdlc.gates.jobs import CommandJob
from tests.support.landing import put

REVIEWED = """
vars: {until: merged, into: same}
nodes:
  work: {max_visits: 2, edges: {done: pr}}
  pr:
    pull_request: ${until}
    into: ${into}
    reviewers: [review-bot]
    every_seconds: 1
    edges: {pass: complete, fail: work, conflict: work, feedback: work, error: triage}
  triage: {ask: 'What now?', edges: {again: pr, redo: work, accept: complete}}
"""


class Reviews:
    def __init__(self, shop, github, monkeypatch):
        self.shop, self.project, self.github = shop, shop.project, github
        self.rests, self._between = [], []

        def rest(job, seconds, since):
            self.rests.append(seconds)
            if self._between:
                self._between.pop(0)()
            else:
                job.gate.signalled = signal.SIGTERM

        monkeypatch.setattr(CommandJob, "rest", rest)

    def task(self, files, *flags, handoff="Did it.", task="Add CSV export"):
        id = self.project.start(REVIEWED, *flags, task=task)
        self.work(id, files, handoff)
        return id

    def work(self, id, files, handoff="Did it."):
        """Play its agent, and return the brief."""
        [step] = self.project.steps(id)
        if step["action"] == "run_gate":  # it prepares the worktree
            [step] = self.project.ok("gate", "--dispatch", step["dispatch_id"])["next"]
        brief = self.project.run("brief", step["dispatch_id"]).out
        put(self.shop.worktree(id), files)
        self.project.stop(step["dispatch_id"], content=handoff)
        return brief

    def follow(self, id=1, *between, looks=3):
        """Look until there is a verdict, or so many times. Each of `between` follows one look."""
        self._between = [*between, *[lambda: None] * (looks - 1)]
        return self.shop.gate(id)

    def opened(self, files=None, *flags, **how):
        """The pull request of a new task, after one look."""
        self.follow(self.task(files or {"export": "first\n"}, *flags, **how), looks=1)
        return self.github.pulls[-1]

    def answer(self, verdict, id=1):
        self.project.ok("answer", self.project.steps(id)[0]["dispatch_id"], verdict)

    def commits(self, pull):
        """The subjects of those that its base lacks, oldest first."""
        listing = ("log", "--reverse", "--first-parent", "--format=%s", f"main..{pull['branch']}")
        return self.github.git(*listing, repository=pull["from"]).splitlines()

    def files(self, pull):
        listing = ("diff", "--name-only", f"main...{pull['branch']}")
        return self.github.git(*listing, repository=pull["from"]).split()
