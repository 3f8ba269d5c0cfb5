"""A repository with tasks that are ready to land."""

import os
import time
from pathlib import Path

# The check fails if the tree has a file named `broken`, or has both `left` and `right`.
CHECK = "! test -e broken && ! { test -e left && test -e right; }"
# A check that blames the task that wrote `a`. One that fails anywhere would show a red base.
REFUSES_A = ("--check", "! test -e a")

WORK = f"""
vars: {{check: '{CHECK}'}}
nodes:
  work: {{edges: {{done: complete}}}}
"""

SHIP = f"""
vars: {{check: '{CHECK}'}}
nodes:
  work: {{edges: {{done: land}}}}
  land:
    land: ${{check}}
    edges: {{pass: complete, conflict: work, fail: work, error: triage}}
  triage: {{ask: 'What now?', edges: {{again: land, redo: work}}}}
"""

LINES = "".join(f"line {number}\n" for number in range(12))


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def put(folder, files):
    """Write each file, or delete one whose text is None."""
    for name, text in files.items():
        path = Path(folder, name)
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())


class Shop:
    def __init__(self, project):
        self.project, self.root, self.git = project, project.root, project.git
        self.commit({"app.txt": LINES, "notes.txt": "notes\n", ".gitignore": "*.log\n.env\n"})

    def keep_history(self, history):
        """As the person's own setting, so that the checkout stays clean."""
        self.project.configure_mine(f"landing: {{history: {history}}}")

    def commit(self, files):
        """By hand, on the branch that is checked out."""
        put(self.root, files)
        self.git("add", "--force", "--", *files)
        self.git("commit", "-q", "-m", "By hand")
        return self.tip()

    def task(self, files, *flags, map=WORK, task="Add CSV export"):
        """A task whose agent has written these files, and is done."""
        id = self.project.start(map, "--worktree", *flags, task=task)
        self.work(id, files)
        return id

    def work(self, id, files):
        [step] = self.project.steps(id)
        if step["action"] == "run_gate":  # it prepares the worktree
            [step] = self.project.ok("gate", "--dispatch", step["dispatch_id"])["next"]
        put(self.worktree(id), files)
        self.project.stop(step["dispatch_id"])

    def worktree(self, id):
        return self.root / ".os-sdlc/worktrees" / str(id)

    def land_all(self, *arguments):
        done = self.project.run("land", "--json", *arguments)
        landings = done.json["implementations"]
        succeeded = all(each["result"] in ("landed", "nothing") for each in landings)
        assert done.status == (0 if succeeded else 1)
        return landings

    def land(self, id, *flags, gives="landed"):
        before = self.tip()
        [landing] = self.land_all(id, *flags)
        assert landing["result"] == gives, landing
        assert gives == "landed" or self.tip() == before
        return landing

    def blocked(self, id, *flags):
        landing = self.land(id, *flags, gives="blocked")
        assert landing["remedy"]
        return landing["detail"]

    def gate(self, id):
        """Run the task's next command node, and return its dispatch as it ended."""
        [step] = self.project.steps(id)
        self.project.run("gate", "--dispatch", step["dispatch_id"])
        return self.project.dispatch(step["dispatch_id"])

    def tip(self, branch="main"):
        return self.git("rev-parse", branch)

    def parents(self, commit="main"):
        return self.git("rev-parse", f"{commit}^@").split()

    def files(self, commit="main"):
        return set(self.git("ls-tree", "-rz", "--name-only", commit).split("\0")[:-1])

    def status(self, checkout=None):
        return self.git("status", "--porcelain", cwd=checkout)

    def hook(self, name, script):
        path = self.root / ".git/hooks" / name
        put(path.parent, {name: f"#!/bin/sh\n{script}\n"})
        os.chmod(path, 0o755)
        return path

    def events(self, id, kind):
        return [each for each in self.project.history(id)["events"] if each["kind"] == kind]
