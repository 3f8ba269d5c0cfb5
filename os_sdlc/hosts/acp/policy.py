"""What an agent may do when it asks. Nobody is there to be asked, so in doubt it may not."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from os_sdlc.hosts.acp.protocol import EDITING, EXECUTE, READING, Call
from os_sdlc.hosts.permissions import FOR_AGENTS, THROUGH_A_GATE, Grants
from os_sdlc.system.checkouts import is_among
from os_sdlc.system.shell import PlainCommand, plain_commands

_NOT_PLAIN = "it has a substitution, a redirection, or a special character outside single quotes"


class Policy(NamedTuple):
    directory: str
    handoff_file: str
    logs: str  # the folder to which a failed check's handoff points
    protected: Sequence[str]
    edits: bool  # a planner or a reviewer does not
    grants: Grants
    ledger: str = ""  # as `--db` names it in the commands that the agent is given

    def objection_to(self, asked: Call, known: Call) -> str | None:
        """`asked` is what the request says, and `known` what was told of the call before."""
        call = known.updated(asked)
        if self.grants.everything or (call.kind == "think" and not call.paths):
            return None
        if call.kind == EXECUTE:
            if call.folder and not self._may_work_in(call.folder):
                return "it would run outside the task's files"
            return self._to_command(call.command)
        if call.kind in EDITING:
            return self._to_edit((*asked.paths, *known.paths))
        # Some agents first ask to reach a place outside the directory, and then to do the thing.
        if call.kind in READING or (asked.paths and known.kind in (*READING, *EDITING, EXECUTE)):
            is_an_edit = known.kind in EDITING and known.paths
            return self._to_read(call.paths) or (self._to_edit(known.paths) if is_an_edit else None)
        return "only commands, reads and edits are allowed"

    def in_words(self) -> str:
        """For the agent: a refusal can't say why."""
        if self.grants.everything:
            return ""
        rules = ", ".join(f"`{each}`" for each in self.grants.rules)
        others = f"and {rules}, where * stands for any arguments" if rules else "and no others"
        return (
            "Nobody is there to approve anything, so only this is allowed. With your own tools you "
            f"may {'read and edit' if self.edits else 'read'} files inside {self.directory}, and "
            f"write your handoff file. You may run the os-sdlc commands that your brief gives, "
            f"{others}. Use no substitution, wildcard or redirection, and put special characters "
            "in single quotes. Anything else is refused."
        )

    def _to_command(self, line: str) -> str | None:
        if not line:
            return "the agent did not say which command it is"
        if not (commands := plain_commands(line)):
            return _NOT_PLAIN
        return next(filter(None, map(self._to_part, commands)), None)

    def _to_part(self, command: PlainCommand) -> str | None:
        words = command.words
        settles = _verb_of(words) == "subagent-stop"
        if command.inputs or command.outputs or (command.has_a_document and not settles):
            return _NOT_PLAIN
        if self._is_for_the_brief(words) or self._stays_inside(words):
            return None
        gated = words[3:] if words[:3] == THROUGH_A_GATE else words
        if any(rule.allows(words) or rule.allows(gated) for rule in self.grants.rules):
            return None
        return f"no --allow names {' '.join(gated[:3])}"

    def _is_for_the_brief(self, words: list[str]) -> bool:
        verb, arguments = _verb_of(words), words[2:]
        for at, pair in enumerate(pairwise(arguments)):
            if pair == ("--db", self.ledger):
                arguments = arguments[:at] + arguments[at + 2 :]
                break
        if verb == "gate":
            return arguments[:1] == ["--wait"] and all(map(str.isdecimal, arguments[1:]))
        arguments = [
            part
            for each in arguments
            for part in (each.split("=", 1) if each.startswith("--") else [each])
        ]
        files = [name for flag, name in pairwise(arguments) if flag == "--file"]
        return verb in FOR_AGENTS and "--db" not in arguments and not self._to_read(files)

    def _stays_inside(self, words: list[str]) -> bool:
        """A shell may keep its folder from one command to the next, so `..` could lead anywhere."""
        if len(words) != 2 or words[0] != "cd" or words[1].startswith("-") or ".." in words[1]:
            return False
        return self._may_work_in(words[1])

    def _may_work_in(self, folder: str) -> bool:
        """Other tasks' worktrees are below the main checkout too."""
        inside = _below(self.directory, self._real(folder))
        return inside is not None and not is_among(inside, self.protected)

    def _to_edit(self, paths: Sequence[str]) -> str | None:
        if not paths:
            return "the agent did not say which file it is"
        for path in paths:
            if (real := self._real(path)) == os.path.realpath(self.handoff_file):
                continue
            if not self.edits:
                return "this step changes no files"
            if (inside := _below(self.directory, real)) is None:
                return "it is outside the task's directory"
            # By its name too: the settings may be a link to a file with any name.
            named = _below(self.directory, os.path.join(self.directory, path)) or ""
            if is_among(inside, self.protected) or is_among(named, self.protected):
                return "it belongs to git, to os-sdlc or to a host's settings"
        return None

    def _to_read(self, paths: Sequence[str]) -> str | None:
        places = (self.directory, os.path.dirname(self.handoff_file), self.logs)
        for path in paths:
            if all(_below(place, self._real(path)) is None for place in places):
                return "it is outside the task's directory"
        return None

    def _real(self, path: str) -> str:
        if "\0" in path:
            return os.sep
        return os.path.realpath(os.path.join(self.directory, os.path.expanduser(path)))


def _verb_of(words: list[str]) -> str | None:
    return words[1].replace("_", "-") if words[0] == "os-sdlc" and words[1:] else None


def _below(folder: str, path: str) -> str | None:
    relative = os.path.relpath(path, os.path.realpath(folder))
    return None if relative.split(os.sep)[0] == os.pardir else relative
