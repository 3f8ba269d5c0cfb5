"""Work that children do on a map of their own: one child, or one for each task in a list."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from os_sdlc.errors import instead_of
from os_sdlc.model import COMPLETE, FAIL, PASS, Map, Node, Worker
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.kinds.base import Kind

if TYPE_CHECKING:
    from os_sdlc.mapfile.fields import Fields
    from os_sdlc.mapfile.nodes import Defaults, Report
    from os_sdlc.model.starting import Entry

_ABOUT_THE_LIST = """\
A later step starts a task for each item in your handoff's last fenced block marked `tasks`:

```tasks
- key: model
  task: Add the Order model, with tests.
- task: |
    Export orders as CSV: one row for each order.
  after: [model]
  priority: 1
```

It is a YAML list of up to 200 items. An item is a text, or has `task` and any of `key` (a name), \
`after` (the keys of the items that must be complete first) and `priority` (higher goes first). \
It can have nothing else. Items run at the same time unless `after` orders them. If there is \
nothing to do, the list is `[]`."""


class Submap(Kind):
    name = label = "map"
    worker = Worker.CHILDREN
    keys = ("map", "each", "worktree", "set", "deadline_minutes")
    verdicts = (PASS, FAIL)
    asks_of_source = _ABOUT_THE_LIST
    shape = ("[/", "/]", "shape=box3d")

    def read(self, node: Node, fields: Fields, defaults: Defaults) -> Node:
        written = self.settings(fields)
        options = {
            "each": fields.required("each", "node for each") if "each" in fields else None,
            "worktree": bool(fields.flag("worktree")),
            "set": {name: written.text(name) or "" for name in written.entries},
        }
        # The map's default deadline is meant for one step, and children take many.
        minutes = node.deadline_minutes if fields.word("deadline_minutes") else None
        name = fields.required("map", "map")
        return node._replace(text=name, options=options, deadline_minutes=minutes)

    def settings(self, fields: Fields) -> Fields:
        return fields.mapping("set", f"the set of {fields.what}")

    def check(self, node: Node, map: Map, report: Report) -> None:
        if source := self.source(node):
            self._check_source(source, node, map, report)
        if not (inner := map.submaps.get(node.name)):
            return
        if self.gives_worktrees(node) and COMPLETE in _reached(inner, inner.start, unless=_lands):
            message = f"the map '{inner.name}' can complete without landing a child's worktree"
            remedy = "let only the pass edge of a `land` node lead to complete, as in ship"
            report("worktree", message, remedy)
        lands = any(kind_of(each).lands for each in inner.nodes.values())
        if lands and not self.gives_worktrees(node):
            message = f"the map '{inner.name}' lands a worktree, and these children have none"
            report("map", message, "add `worktree: true`")

    def _check_source(self, source: str, node: Node, map: Map, report: Report) -> None:
        writers = [
            name
            for name, each in map.nodes.items()
            if kind_of(each).worker not in (None, Worker.CHILDREN)
        ]
        if source not in writers:
            message = f"each is '{source}', which is no node that can hand off a list"
            remedy = f"use {instead_of(source, writers)}" if writers else "add an agent before it"
            report("each", message, remedy)
        elif node.name not in _reached(map, map.nodes[source].routing_name):
            message = f"each is '{source}', and no path leads from there to '{node.name}'"
            report("each", message, "name a node that comes before it")

    def needs_worktree(self, node: Node, map: Map) -> bool:
        inner = map.submaps[node.name]
        within = (kind_of(each).needs_worktree(each, inner) for each in inner.routable_nodes)
        return self.gives_worktrees(node) or any(within)

    def source(self, node: Node) -> str | None:
        name: str | None = node.options["each"]
        return name

    def tasks_in(self, handoff: str) -> list[Entry] | None:
        from os_sdlc.backlog.read import tasks_in

        return tasks_in(handoff)

    def gives_worktrees(self, node: Node) -> bool:
        return bool(node.options["worktree"])

    def rehearsed(self, node: Node) -> Node:
        return node._replace(options={**node.options, "worktree": False})

    def list_of(self, task: str) -> str:
        return f"```tasks\n- {task}\n```"

    def caption(self, node: Node) -> str:
        source = self.source(node)
        each = source and f"for each task of {source}"
        own = self.gives_worktrees(node) and "in a worktree"
        return " ".join(str(part) for part in (self.label, node.text, each, own) if part)

    def details(self, node: Node, map: Map) -> list[tuple[str, str]]:
        steps = ", ".join(each.name for each in map.submaps[node.name].routable_nodes)
        settings = (("=", f"{name}: {value}") for name, value in node.options["set"].items())
        return [("▸", steps), *settings]


def _lands(node: Node, verdict: str) -> bool:
    return kind_of(node).lands and verdict == PASS


def _reached(
    map: Map, start: str, unless: Callable[[Node, str], bool] = lambda node, verdict: False
) -> list[str]:
    """The nodes and the ends that edges lead to from `start`."""
    reached = [start]
    for name in reached:  # it grows as we go
        if node := map.nodes.get(name):
            targets = {to for verdict, to in node.edges.items() if not unless(node, verdict)}
            reached += targets.difference(reached)
    return reached
