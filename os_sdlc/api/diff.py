"""`diff`."""

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Diff
from os_sdlc.ledger import families, implementations
from os_sdlc.workflow.machines import require_here
from os_sdlc.worktrees.comparing import own_change


def diff(context: Context, implementation_id: int) -> Diff:
    with context.opened(only_reads=True) as (ledger, _):
        with ledger.reading() as tx:
            implementation = implementations.get(tx, implementation_id)
            require_here(tx, implementation)
            owner = families.worktree_owner(tx, implementation) or implementation
        change = own_change(owner)
    if change.files and owner.id != implementation_id:
        ledger.warn(
            f"implementation {implementation_id} works in the worktree of {owner.id}, "
            "so this is the whole change of that one"
        )
    elif change.files and not implementation.branch:
        ledger.warn(
            f"implementation {implementation_id} has no worktree of its own, "
            "so this is all that is uncommitted in its checkout, whoever wrote it"
        )
    return {
        "implementation_id": implementation_id,
        "files": [
            {"path": path, "added": added, "removed": removed}
            for path, added, removed in change.files
        ],
        "patch": change.patch,
        "tree": change.tree,
    }
