"""Branches that run together, and pass only if all of them pass."""

from collections.abc import Iterator, Sequence

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import ERROR, FAIL, PASS, Map, Node
from os_sdlc.workflow.kinds.kind import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields


class Parallel(Kind):
    name = label = "parallel"
    worker = None
    keys = ("parallel", "deadline_minutes")
    verdicts = (PASS, FAIL)
    shape = ("[/", "\\]", "shape=trapezium")

    def branches(self, node: Node, fields: "Fields") -> Iterator[tuple[str, "Fields"]]:
        written = fields.mapping("parallel", f"the branches of '{node.name}'")
        if not written.entries:
            message = f"{fields.what} has no branches"
            fields.report("parallel", message, "name them under `parallel:`")
        for key in written.entries:
            name = f"{node.name}.{key.strip()}"
            yield name, written.mapping(key, f"branch '{name}'")

    def work(self, map: Map, node: Node) -> list[Node]:
        return [each for each in map.nodes.values() if each.parent == node.name]

    def join(self, verdicts: Sequence[str | None]) -> str:
        if not set(verdicts) <= {PASS, FAIL}:
            return ERROR
        return FAIL if FAIL in verdicts else PASS
