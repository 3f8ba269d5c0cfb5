"""An implementation stays with the machine that has its directory."""

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation


def require_here(tx: Transaction, implementation: Implementation) -> None:
    if not tx.location.is_home_of(implementation):
        message = (
            f"implementation {implementation.id} works on the machine {implementation.machine}"
        )
        move = tx.location.command("resume", implementation.id, "--dir", ".")
        raise Problem("other_machine", message, f"run this there, or move it here: {move}")
