"""A checked map and its sub-maps, from the values of their `${vars}` to a map to freeze."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from os_sdlc.errors import Problem, instead_of, nearest
from os_sdlc.mapfile.document import InvalidMap, MapWarning, Mistakes
from os_sdlc.mapfile.expansion import REFERENCE, Expansion, filled, replaced
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.mapfile.text_checks import UNSET, TextChecker
from os_sdlc.model import Map
from os_sdlc.text import quoted


@dataclass(frozen=True)
class Template:
    """A checked map whose `${vars}` are not yet replaced."""

    map: Map
    vars: dict[str, str]
    path: str = field(compare=False)
    texts: list[Placed] = field(compare=False)  # the nodes, and the command that prepares
    submaps: dict[str, "Template"] = field(compare=False)  # by node, with the values that it sets
    check_line: int = field(compare=False, default=1)  # of the var `check`
    warnings: list[MapWarning] = field(compare=False, default_factory=list)
    size: int = field(compare=False, default=0)  # in bytes, once it is filled in

    def with_vars(self, settings: Mapping[str, str]) -> "Template":
        """The same map with these values, checked again: a value can add or mend a mistake."""
        for name in settings.keys() - self.vars.keys():
            remedy = f"set {instead_of(name, self.vars)}" if self.vars else "leave out --set"
            raise Problem("unknown_var", f"the map '{self.map.name}' has no var '{name}'", remedy)
        if not settings:
            return self
        return replace(self, vars={**self.vars, **settings}).checked(Mistakes(self.path))

    def checked(self, mistakes: Mistakes) -> "Template":
        """Check the texts with the vars in place, here and in the sub-maps. Raise any mistake."""
        values = {name: value if value.strip() else UNSET for name, value in self.vars.items()}
        expansion, checker = Expansion(self.path, self.vars), TextChecker(values, mistakes)
        submaps = {}
        for each in list(expansion.measured(self.texts)):
            checker.check(each._replace(node=filled(each.node, values)))
            if each.settings is not None and (inner := self.submaps.get(each.node.name)):
                submaps[each.node.name] = inner = _given_its_vars(inner, each, values, mistakes)
                expansion.add(inner.size + inner.size_of_the_rest, each.line)
                mistakes.warnings.update(inner.warnings)
        checker.check_the_check_var(self.check_line)
        mistakes.raise_any()
        warnings = sorted(mistakes.warnings)
        return replace(self, submaps=submaps, warnings=warnings, size=expansion.total)

    @property
    def size_of_the_rest(self) -> int:
        """What is frozen besides its texts. It counts in a sub-map, which each use repeats."""
        return len(repr((self.map.name, self.map.description, self.vars))) + sum(
            len(repr(node._replace(text=""))) for node in self.map.nodes.values()
        )

    def fill(self, settings: Mapping[str, str]) -> Map:
        template = self.with_vars(settings)
        values = template.vars
        if empty := [name for name, value in values.items() if not value.strip()]:
            message = f"the map '{self.map.name}' needs a value for {', '.join(empty)}"
            flags = " ".join(f"--set {quoted(name)}=VALUE" for name in empty)
            raise Problem(
                "missing_var", message, f"put it under `vars` in the settings, or add {flags}"
            )
        return self.map._replace(
            nodes={name: filled(node, values) for name, node in self.map.nodes.items()},
            prepare=self.map.prepare and replaced(self.map.prepare, values),
            vars=values,
            submaps={name: each.fill({}) for name, each in template.submaps.items()},
        )

    def loaded_by(self, source: str) -> "Template":
        return replace(self, map=self.map._replace(source=source))


def _given_its_vars(
    inner: Template, user: Placed, values: Mapping[str, str], mistakes: Mistakes
) -> Template:
    """The sub-map was sound by itself, so any mistake is the fault of the node that sets them."""
    written = user.settings or {}
    try:
        return inner.with_vars({name: replaced(it.text, values) for name, it in written.items()})
    except InvalidMap as invalid:
        line = min(each.line for each in written.values())
        advice = _if_undeclared((each.text for each in written.values()), values)
        for each in invalid.mistakes:
            message = f"with the vars that '{user.node.name}' sets, {invalid.in_words(each)}"
            mistakes.add(line, message, advice or each.remedy)
        return inner


def _if_undeclared(texts: Iterable[str], declared: Mapping[str, str]) -> str | None:
    names = (name for text in texts for name in REFERENCE.findall(text))
    if not (name := next((it for it in names if it not in declared and it.islower()), None)):
        return None
    meant = nearest(name, declared)
    return f"{f'write ${{{meant}}}, or ' if meant else ''}declare {name} under this map's vars"
