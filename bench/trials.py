"""The step loop's commands as trials, which many cases share."""

from bench.claude import KB, Agent
from bench.lab import expect
from bench.repository import ENDLESS


class StepLoop:
    """One more task in a repository, which goes on for as long as it is asked to."""

    def __init__(self, repository, *options):
        self.repository = repository
        self._id = repository.start(ENDLESS, *options)
        [self._dispatch_id] = repository.hand_out(self._id)
        self.stop()

    def start(self):
        """Only the claiming is timed."""
        agent = Agent.in_session(self.repository.session)
        agent.work(self._dispatch_id, 50 * KB)
        cost = self.repository.claim_as(agent, self._dispatch_id).cost
        self.stop_unclaimed()
        agent.finish()
        return cost

    def stop(self):
        """Only the settling is timed. The claim gives the reconciler a transcript to look at."""
        self._settled = self.repository.claim(self._dispatch_id)
        cost = self.stop_unclaimed()
        self._settled.finish()
        return cost

    def stop_unclaimed(self):
        done = self.repository.settle(self._dispatch_id)
        [step] = done.json["next"]
        expect(step["action"] == "dispatch" and step["dispatch_id"] > self._dispatch_id, done)
        self._dispatch_id = step["dispatch_id"]
        return done.cost

    def next_step(self):
        return self._lists_our_dispatch("steps", "next-step")

    def next_step_by_id(self):
        return self._lists_our_dispatch("steps", "next-step", self._id)

    def status(self):
        return self._lists_our_dispatch("implementations", "status")

    def late_hook(self):
        # A silent exit is also what a hook that found no ledger gives.
        note = self.repository.ledger.parent / "hooks" / "claude.SubagentStop"
        note.unlink(missing_ok=True)
        cost = self.repository.hook(self._settled)
        expect(note.exists(), "the hook did not reach the ledger")
        return cost

    def _lists_our_dispatch(self, key, *command):
        done = self.repository.call(*command)
        expect(self._dispatch_id in [each["dispatch_id"] for each in done.json[key]], done)
        return done.cost
