"""The map of each task in a backlog."""

import os
from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.maps import load_map
from os_sdlc.api.planning import Planner
from os_sdlc.api.requests import StartOptions
from os_sdlc.backlog.entries import Entry
from os_sdlc.errors import Problem
from os_sdlc.mapfile.mistakes import Mistakes
from os_sdlc.mapfile.template import Template
from os_sdlc.model import Map


class BacklogMaps:
    """Each map is loaded once, and filled in once for each set of values."""

    def __init__(
        self, context: Context, planner: Planner, options: StartOptions, mistakes: Mistakes
    ) -> None:
        self._context = context
        self._planner = planner
        self._options = options
        self._mistakes = mistakes
        self._templates: dict[str | None, Template] = {}

    def of_each(self, entries: Sequence[Entry]) -> dict[str, Map]:
        """The map to freeze for each key, unless that task has a mistake."""
        alike: dict[object, list[Entry]] = {}
        for each in entries:
            alike.setdefault((each.map, *each.vars.items()), []).append(each)
        found: dict[str, Map] = {}
        for group in alike.values():
            if map := self._filled(group):
                map = self._planner.map_to_freeze(map, made_later=True)
                found |= {each.key: map for each in group}
        self._require_that_each_var_is_used(entries)
        return found

    def _filled(self, group: Sequence[Entry]) -> Map | None:
        first, field = group[0], "map"
        try:
            template, field = self._template(first.map), "set"
            shared = self._options.vars.items()
            defaults = {name: value for name, value in shared if name in template.vars}
            return template.fill({**defaults, **first.vars})
        except Problem as problem:
            if not (first.map or (first.vars and field == "set")):
                raise  # the flags are at fault, and not the file
            for each in group:
                self._mistakes.add(each.line_of(field), problem.message, problem.remedy)
            return None

    def _template(self, written: str | None) -> Template:
        if written not in self._templates:
            wanted = self._beside_the_backlog(written) if written else self._options.map
            self._templates[written] = load_map(self._context, wanted, {})
        return self._templates[written]

    def _beside_the_backlog(self, written: str) -> str:
        """A path is looked for beside the file first. A map's name is left as it is."""
        path = os.path.join(os.path.dirname(self._mistakes.path), written)
        is_a_path = "/" in written or written.endswith((".yaml", ".yml", ".json"))
        beside = is_a_path and os.path.dirname(self._mistakes.path) and os.path.isfile(path)
        return os.path.abspath(path) if beside else written

    def _require_that_each_var_is_used(self, entries: Sequence[Entry]) -> None:
        """`--set` goes to the maps that have that var, and at least one must."""
        templates = list(self._templates.values())
        if templates and all(each.map in self._templates for each in entries):
            used = {name for each in templates for name in each.vars}
            templates[0].with_vars(dict.fromkeys(self._options.vars.keys() - used, ""))
