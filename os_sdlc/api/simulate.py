"""`simulate`."""

from collections.abc import Mapping, Sequence

from os_sdlc.api.context import Context
from os_sdlc.api.maps import load_map, template_of
from os_sdlc.model.walks import Walk
from os_sdlc.text import one_line
from os_sdlc.workflow.scripted_verdicts import Script, nodes_by_name, verdicts_of


def simulate(
    context: Context,
    wanted: str,
    verdicts: Mapping[str, str | Sequence[str]],
    vars: Mapping[str, str],
    with_briefs: bool,
) -> Walk:
    from os_sdlc.ledger.scratch import scratch  # completion should not wait for SQLAlchemy
    from os_sdlc.workflow.simulating import Simulation

    map = load_map(context, wanted, vars).fill({})
    listed = {name: [it] if isinstance(it, str) else it for name, it in verdicts.items()}
    script = Script(map, listed)
    with scratch(context.location) as tx:
        walk = Simulation(tx, script, with_briefs, context.now).walk(map, context.checkout)
    for name, left in script.unused().items():
        context.observer.warn(one_line(f"the walk ended before {name} gave: {', '.join(left)}"))
    return walk


def verdict_choices(context: Context, wanted: str) -> list[tuple[object, str]]:
    """What a shell may complete `--verdict` with."""
    nodes = nodes_by_name(template_of(context, wanted).map)
    return [
        (f"{name}={verdict}", "" if node.parent else node.target(verdict))
        for name, node in nodes.items()
        for verdict in verdicts_of(node)
    ]
