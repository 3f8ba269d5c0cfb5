"""The gates that an agent runs. A host shows nothing of a command until it ends; its gate does."""

import re
from collections.abc import Callable

from os_sdlc.ledger.gates import GateRecord
from os_sdlc.model import Dispatch
from os_sdlc.model.replies import EntryKind
from os_sdlc.system.logs import tail_of
from os_sdlc.text import excerpt
from os_sdlc.views.logs.page import Page, StepPosition

_RUNS_A_GATE = r"\bgate\s[^\n]*?(?<!\S)--\s"
_NAMES_ITS_GATE = r"(?m)^os-sdlc: gate (\d{1,18}) logs to .*\n?"
_MOST_AWAITED = 10


class AgentGates:
    """The ledger doesn't say whose a gate is, so each is matched to a command of the agent's."""

    def __init__(
        self,
        page: Page,
        dispatch: Dispatch,
        at: StepPosition,
        candidates: Callable[[], list[GateRecord]],
    ) -> None:
        self._page, self._dispatch, self._at, self._candidates = page, dispatch, at, candidates

    def heard_command(self, command: str) -> None:
        if re.search(_RUNS_A_GATE, command):
            self._at.in_gate_command = True
            self._at.gate_commands = [*self._at.gate_commands, command][-_MOST_AWAITED:]

    def catch_up_with(self, output: str) -> None:
        """Show the rest of the gate that a command's output names. The page may fill here."""
        if (id := _named_in(output)) in self._at.open_gates:
            for gate in self._candidates():
                if gate.id == id:
                    self._stream(gate, finished=True)

    def heard_result(self, command: str, output: str, *, is_over: bool) -> str:
        """The output, less what its gate has shown. One that is not over is in the background."""
        if not re.search(_RUNS_A_GATE, command):
            return output
        self._at.in_gate_command = False
        if (id := _named_in(output)) and id in self._at.open_gates and is_over:
            self._close(id)
            return "" if _name(id) in self._at.files else re.sub(_NAMES_ITS_GATE, "", output)
        if is_over and command in self._at.gate_commands and not self._page.raw:
            self._at.gate_commands.remove(command)
            its_own = (gate.id for gate in self._unclaimed() if _runs(command, gate))
            self._at.told_gates += filter(None, [id or next(its_own, None)])
        return re.sub(_NAMES_ITS_GATE, "", output)

    def read(self, *, finished: bool) -> None:
        """Show what the agent's log has not: gates that still run, or ran in the background."""
        if self._at.gate_commands:
            for gate in self._unclaimed():
                self._claim(gate)
        for gate in self._candidates() if self._at.open_gates else ():
            if gate.id in self._at.open_gates:
                self._read_gate(gate, finished)

    def _read_gate(self, gate: GateRecord, step_is_over: bool) -> None:
        is_over = step_is_over or gate.ended_at is not None
        in_brief = is_over and _name(gate.id) not in self._at.files and not self._page.raw
        if not in_brief:
            self._stream(gate, finished=is_over)
        # The result of a command in the foreground will say how its gate ended.
        if step_is_over or (is_over and not self._at.in_gate_command):
            self._end(gate, excerpt(tail_of(gate.log_path)) if in_brief else "")

    def _unclaimed(self) -> list[GateRecord]:
        claimed = {*self._at.told_gates, *self._at.open_gates}
        return [gate for gate in self._candidates() if gate.id not in claimed]

    def _claim(self, gate: GateRecord) -> None:
        if command := next((each for each in self._at.gate_commands if _runs(each, gate)), None):
            self._at.gate_commands.remove(command)
            self._at.open_gates.append(gate.id)

    def _stream(self, gate: GateRecord, *, finished: bool) -> None:
        for line in self._page.lines(
            gate.log_path, self._at.files, _name(gate.id), finished=finished
        ):
            self._page.add_line(EntryKind.OUTPUT, line, self._dispatch, gate_id=gate.id)

    def _end(self, gate: GateRecord, output: str) -> None:
        self._close(gate.id)
        if (gate.ended_at or output) and not self._page.raw:
            self._page.add(
                EntryKind.RESULT,
                output,
                self._dispatch,
                gate.ended_at,
                call=excerpt(gate.command),
                failed=gate.ended_at is not None and gate.exit_status != 0,
                exit_status=gate.exit_status,
                gate_id=gate.id,
            )

    def _close(self, id: int) -> None:
        self._at.open_gates.remove(id)
        self._at.told_gates.append(id)


def _name(gate_id: int) -> str:
    return f"gate {gate_id}"


def _named_in(output: str) -> int | None:
    named = re.search(_NAMES_ITS_GATE, output)
    return int(named[1]) if named else None


def _runs(command: str, gate: GateRecord) -> bool:
    """The gate knows its words only as the shell gave them, so quoting is ignored."""
    typed, given = (re.sub(r"""['"\\\s]""", "", each) for each in (command, gate.command))
    return given in typed
