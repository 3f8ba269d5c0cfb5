"""Shell commands that play checks and agents."""

import re

from tests.support.programs import pid_in

DONE = "printf 'Did it.\\nverdict: done\\n'"


def held(name):
    """A command that writes its pid, and runs until `NAME.go` exists."""
    return f"echo $$ > {name}.pid; until [ -e {name}.go ]; do sleep 0.05; done"


def hold(project, name="gate", then="true", **options):
    child = project.spawn("gate", "--", "sh", "-c", f"{held(name)}; {then}", **options)
    return child, pid_in(project.root / f"{name}.pid")


def gate_states(project):
    return [gate["gate_state"] for gate in project.ok("status")["gates"]]


def commands_in(report):
    """Those that stand on a line of their own."""
    return re.findall(r"(?m)^ {6}((?:os-sdlc|git) .*)", report)
