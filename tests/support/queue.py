"""Checks that keep count of their runs, and ways to watch and fill the landing queue."""

from pathlib import Path

from tests.support.landing import CHECK, SHIP
from tests.support.programs import eventually

VERIFIED = f"""
vars: {{check: '{CHECK}'}}
nodes:
  work: {{edges: {{done: check}}}}
  check:
    verify: ${{check}}
    edges: {{pass: complete, fail: work, error: triage}}
  triage: {{ask: 'What now?', edges: {{again: check, redo: work}}}}
"""

FAILS_ONCE = 'if mkdir "$HOME/flaked"; then echo "FAILED by chance"; exit 1; fi'


def counted(check=CHECK):
    """The check, after it has noted the commit that it runs on."""
    return f'git rev-parse HEAD >> "$HOME/runs"\n{check}'


def runs():
    """The commit of each run of a counted check."""
    noted = Path.home() / "runs"
    return noted.read_text().split() if noted.exists() else []


def results(landings):
    return {each["implementation_id"]: each["result"] for each in landings}


def landed_tasks(shop, branch="main"):
    """The `Task` trailers on the branch's own line, oldest first."""
    trailers = "--format=%(trailers:key=Task,valueonly)"
    listed = shop.git("log", "--reverse", "--first-parent", trailers, branch).split()
    return [int(each) if each.isdigit() else each for each in listed]


def message(shop, commit="main"):
    return shop.git("log", "-1", "--format=%B", commit)


def fresh_clone(shop, *flags):
    shop.git("clone", "-q", *flags, shop.root, clone := shop.root.with_name("clone"))
    return clone


def wait_until_queued(project, id):
    query = "SELECT id FROM landing_queue WHERE implementation_id = :id AND result IS NULL"
    eventually(lambda: project.sql(query, id=id))


class HeldQueue:
    """Tasks at `land` nodes, each with a process of its own. A run of their check can be held."""

    def __init__(self, shop):
        self._shop, self._project, self._home = shop, shop.project, Path.home()
        waits = (
            "if [ -e ~/hold ]; then mv ~/hold ~/held; while [ -e ~/held ]; do sleep 0.05; done; fi"
        )
        self.check = counted(f"{waits}\n{CHECK}")
        self._gates = {}

    def task(self, files, *flags, map=SHIP):
        return self._shop.task(files, "--set", f"check={self.check}", *flags, map=map)

    def join(self, *ids):
        """In this order."""
        for id in ids:
            dispatch = self._project.steps(id)[0]["dispatch_id"]
            self._gates[id] = dispatch, self._project.spawn("gate", "--dispatch", dispatch)
            wait_until_queued(self._project, id)

    def hold_the_next_run(self):
        (self._home / "hold").touch()

    def wait_for_the_run(self):
        eventually((self._home / "held").exists)

    def let_go(self):
        (self._home / "held").unlink()

    def process(self, id):
        return self._gates[id][1]

    def ending(self, id):
        """Wait for it."""
        dispatch, process = self._gates[id]
        process.communicate(timeout=90)
        return self._project.ending(dispatch)
