"""A run in this process, with hosts that a shell script plays, and a clock that a test moves."""

import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from textwrap import dedent

from os_sdlc import Client
from os_sdlc.errors import Problem
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.session import PlainSession
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model.observer import Observer
from tests.support.programs import eventually

HOSTS = dict.fromkeys(("alpha", "beta", "gamma"), f"{__name__}:ScriptedHost")
_BEGINNING = """
cat > "prompt.$OS_SDLC_DISPATCH"
echo "$OS_SDLC_IMPLEMENTATION $OS_SDLC_NODE${SESSION:+ resumed}" >> launches
echo "session: ${SESSION:-s$OS_SDLC_DISPATCH}"
finish() { echo 'verdict: done'; exit; }
limit() { echo "resets_at: $1" >&2; exit 75; }
"""


class ScriptedHost(Host):
    reports_cost = True

    def argv(self, launch):
        variables = {"SESSION": launch.session_id, "BUDGET": launch.budget_usd, "HOST": self.name}
        return ["env", *(f"{name}={to or ''}" for name, to in variables.items()), "sh", "agent.sh"]

    def check_login(self, arguments):
        if os.path.exists(f"{self.name}.logged-out"):
            raise Problem("host_logged_out", f"{self.name} is not logged in", "log in")

    def defines_agent(self, launch):
        return os.path.exists(f"{launch.location.root}/{launch.node.agent}.{self.name}")

    def session(self, launch, brief):
        return ScriptedSession(brief)


class ScriptedSession(PlainSession):
    def report(self):
        report = super().report()
        said = dict(re.findall(r"(?m)^(session|cost|model): (.+)\n", report.message))
        cost = float(said["cost"]) if "cost" in said else None
        return report._replace(
            session_id=said.get("session"), usage=Usage(cost), model=said.get("model")
        )


class Night(Observer):
    lends_signals = True

    def __init__(self, project):
        self.project = project
        self.notes = []

    def in_hours(self, hours):
        return int(time.time() + self.project.ahead.total_seconds() + hours * 3600)

    def run(self, script, *ids, meanwhile=lambda: None, **options):
        """`meanwhile` runs in a thread, from when the first agent or look has begun."""
        self.project.write("agent.sh", _BEGINNING + dedent(script))
        client = Client()
        client.report_to(self)
        self._pool, self._meanwhile, self._directing = ThreadPoolExecutor(1), meanwhile, None
        self._first = threading.Lock()
        with self._pool:
            host = {} if "agent_command" in options else {"host": "alpha"}
            reply = client.run(*ids, **{"share_directory": True, **host, **options})
        if self._directing:
            self._directing.result()
        return reply

    def dispatch_changed(self, dispatch):
        self.tick()

    def tick(self):
        # Not before now: with no thread yet, the runner can fork, which is quicker.
        if self._first.acquire(blocking=False):
            self._directing = self._pool.submit(self._direct)

    def held_up(self, task_id, news):
        self.notes.append(news)

    def interrupt(self):
        os.kill(os.getpid(), signal.SIGINT)

    def _direct(self):
        try:
            self._meanwhile()
        except BaseException:
            self.interrupt()
            raise

    def launches(self):
        path = self.project.root / "launches"
        return path.read_text().splitlines() if path.exists() else []

    def waits(self, count=1, unlike=()):
        """Wait until so many dispatches wait, and return until when each does."""

        def found():
            query = "SELECT id, resumes_at FROM dispatches WHERE resumes_at IS NOT NULL"
            waits = {id: at for id, at in self.project.sql(query) if at not in unlike}
            return len(waits) == count and waits

        return eventually(found)

    def ends(self, dispatch_id):
        query = "SELECT id FROM dispatches WHERE id = :id AND state <> 'pending'"
        eventually(lambda: self.project.sql(query, id=dispatch_id))

    def minutes_between(self, dispatch_id, first, second):
        row = self.project.dispatch(dispatch_id)
        earlier, later = (datetime.fromisoformat(row[name]) for name in (first, second))
        return round((later - earlier).total_seconds() / 60)
