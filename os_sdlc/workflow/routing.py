"""Where a verdict leads. Values in, a value out."""

from collections.abc import Mapping

from os_sdlc.model import ERROR, FAILED, Map, Node


def travel(map: Map, target: str, visit_counts: Mapping[str, int]) -> tuple[list[str], str]:
    """Head for `target`, past nodes whose visits are used up. Return those, and where it ends."""
    used_up: list[str] = []
    while target in map.nodes and visit_counts.get(target, 0) >= map.nodes[target].max_visits:
        if target in used_up:
            return used_up, FAILED
        used_up.append(target)
        target = map.nodes[target].target(ERROR)
    return used_up, target


def declared(node: Node, given: str | None) -> str | None:
    """The node's verdict that `given` names. None stands for the only one, if there is only one."""
    verdict = (given or "").strip().lower()
    if not verdict:
        return node.verdicts[0] if len(node.verdicts) == 1 else None
    return verdict if verdict in (*node.verdicts, ERROR) else None
