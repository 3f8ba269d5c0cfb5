"""Shell commands that play checks and agents."""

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
