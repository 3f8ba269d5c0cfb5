"""The ledger's records, as replies."""

from collections.abc import Sequence

from os_sdlc.api.context import Context
from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.model import Dispatch, Implementation
from os_sdlc.workflow.steps import with_work_location

if TYPE_CHECKING:
    from os_sdlc.api.replies import Ending, Settled, Standing
    from os_sdlc.model.steps import Step


def standing(implementation: Implementation) -> "Standing":
    return {
        "implementation_id": implementation.id,
        "implementation_state": str(implementation.state),
        "current_node": implementation.node if implementation.active else None,
        "map": implementation.map_name,
        "directory": implementation.directory,
        "branch": implementation.branch,
        "key": implementation.key,
        "base": implementation.base,
    }


def ending(dispatch: Dispatch, accepted: bool) -> "Ending":
    return {
        "dispatch_id": dispatch.id,
        "implementation_id": dispatch.implementation_id,
        "node": dispatch.node,
        "accepted": accepted,
        "state": dispatch.shown_state,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def settled(
    context: Context, dispatch: Dispatch, accepted: bool, following: "Sequence[Step]"
) -> "Settled":
    """This may run git, so call it outside a transaction."""
    return {**ending(dispatch, accepted), "next": with_work_location(following, context.directory)}
