"""Which handoffs a brief quotes, and the blocks that it quotes them in."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import PASS, Dispatch, Implementation, Source, State, Worker
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds.preparation import is_preparation
from os_sdlc.workflow.passages import Passage

Parts = list[str | Passage]
_AUTHORS: dict[str | None, str] = {Worker.COMMAND: "a command", Worker.CHILDREN: "os-sdlc"}


def latest_handoffs(tx: Transaction, implementation_id: int, before_visit: int) -> list[Dispatch]:
    """The dispatches that hold each node's latest, oldest first."""
    ids = handoffs.latest_of_each_node(tx, implementation_id, before_visit)
    earlier = dispatches.with_ids(tx, ids)
    # Leave out what a failed dispatch wrote, if its node has completed since.
    latest = {each.node: each for each in earlier}
    return [
        each
        for each in earlier
        if (each.state == State.COMPLETE or latest[each.node] is each)
        and not is_preparation(each.kind)
    ]


class Quoter(NamedTuple):
    """For the brief of one dispatch. If that is `full`, nothing is left out."""

    tx: Transaction
    reader: Dispatch
    location: Location
    full: bool

    @property
    def whole(self) -> str:
        return self.location.command("brief", self.reader.id, "--full")

    def left_out(self, count: int) -> Parts:
        return [f"\n[{count} more are left out. `{self.whole}` has all.]"] if count > 0 else []

    def task(self, of: Implementation, about: str = "") -> Parts:
        opening = f'\n<task-text implementation="{of.id}"{about}>'
        return [opening, Passage(of.task.strip(), self.whole), "</task-text>"]

    def handoffs(self, found: Sequence[Dispatch], most: int) -> Parts:
        """If there are too many, the latest stay, and of one visit, those that did not pass."""
        by_worth = sorted(found, key=lambda each: (each.visit, each.verdict != PASS, each.id))
        kept = sorted(by_worth if self.full else by_worth[-most:])
        quoted = [part for each in kept for part in self.handoff(each)]
        return self.left_out(len(found) - len(kept)) + quoted

    def handoff(self, of: Dispatch) -> Parts:
        kept = handoffs.get(self.tx, of.id)
        label, ending = ("failed", of.reason) if of.reason else ("verdict", of.verdict or "")
        about = f'node="{_attribute(of.node)}" from="{_author(of)}" {label}="{_attribute(ending)}"'
        text = (kept.content or kept.late_content or "").strip()
        whole = self.location.command("handoff", of.id)
        passage = Passage(text, whole, keep_end=of.worker == Worker.COMMAND)
        return [f'\n<handoff dispatch="{of.id}" {about}>', passage, "</handoff>"]


def _attribute(text: str) -> str:
    return one_line(text, 60).translate(str.maketrans('"<>', "'[]"))


def _author(dispatch: Dispatch) -> str:
    if dispatch.worker == Worker.PERSON and dispatch.settled_by == Source.PERSON:
        return "a person"
    return _AUTHORS.get(dispatch.worker, "an agent")
