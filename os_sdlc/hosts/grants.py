"""What agents may run: the commands that their briefs ask for, and what `--allow` names."""

import shlex
from collections.abc import Iterable, Sequence

from os_sdlc.cheap_typing import NamedTuple
from os_sdlc.errors import WrongUsage
from os_sdlc.text import one_line

# Never `start`, `answer`, `resume`, `run`, `land`, `tell`, `pause`, `unpause` or `gate --`: with
# those, an agent could run any command, approve its own work, or speak for a person.
FOR_AGENTS = ("subagent-start", "subagent-stop", "brief", "handoff", "diff", "gate --wait")
THROUGH_A_GATE = ["os-sdlc", "gate", "--"]


class Rule(NamedTuple):
    typed: str  # without its star
    takes_arguments: bool

    def __str__(self) -> str:
        return f"{self.typed} *" if self.takes_arguments else self.typed

    def allows(self, words: list[str]) -> bool:
        own = shlex.split(self.typed)
        return own == (words[: len(own)] if self.takes_arguments else words)


class Grants(NamedTuple):
    rules: Sequence[Rule] = ()
    everything: bool = False


def rules_in(given: Iterable[str]) -> list[Rule]:
    rules = []
    for text in map(str.strip, given):
        from os_sdlc.system.plain_commands import lone_command

        rule = Rule(text.removesuffix(" *").strip(), text.endswith(" *"))
        command = lone_command(rule.typed)
        # In a host's own rules these are wildcards or delimiters, even inside quotes.
        if not command or set(rule.typed) & set("*()<>\n"):
            raise WrongUsage(
                f"--allow takes one plain command, and then perhaps ` *`, not `{one_line(text)}`. "
                "Give each command an --allow of its own, put it in a script, or use --allow-all."
            )
        rules.append(rule)
    return rules
