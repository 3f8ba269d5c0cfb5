"""Finding a host by its name: one that is built in, or one that a package plugs in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module

from os_sdlc.errors import Problem, instead_of
from os_sdlc.hosts import ANY_AGENT, BUILT_IN, WITH_HOOKS
from os_sdlc.hosts.protocol import Host
from os_sdlc.ledger.folders import FOLDER

_ENTRY_POINTS = "os_sdlc.hosts"


def is_known(name: str) -> bool:
    return name in BUILT_IN or name in _plug_ins()


def names() -> list[str]:
    """Those of the plug-ins too, which are slow to find."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(_plug_ins())]))


def with_hooks() -> Iterator[Host]:
    return map(host_named, WITH_HOOKS)


@cache
def host_named(name: str) -> Host:
    if not is_known(name):
        raise unknown(name)
    with blaming(name):
        module, _, attribute = (BUILT_IN.get(name) or _plug_ins()[name]).partition(":")
        kind = getattr(import_module(module), attribute)
        # A plug-in need not import Host: it gets the defaults here.
        named = {"name": name, "title": getattr(kind, "title", name)}
        host: Host = type(kind.__name__, (kind, Host), named)()
    return host


def chooser(
    default: str, agent_command: str | None, acp_command: str | None = None
) -> Callable[[str | None], Host]:
    """For a run: from the name in a node's `host:`, or None, to the host that plays that node."""

    from os_sdlc.hosts.command import ShellCommand

    def choose(name: str | None) -> Host:
        if agent_command:
            return ShellCommand(agent_command)
        if acp_command and (name or default) == ANY_AGENT:
            return host_named(ANY_AGENT).started_by(acp_command)
        return host_named(name or default)

    return choose


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report an exception from a plug-in's code as that plug-in's fault."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Problem) or name in BUILT_IN or name not in _plug_ins():
            raise
        message = f"the host {name} ({_plug_ins()[name]}) is broken: {error!r}"
        raise Problem(
            "broken_host", message, "mend or uninstall the package that adds it"
        ) from None


def unknown(name: str) -> Problem:
    remedy = f"use {instead_of(name, names())}, or install the package that adds {name}"
    return Problem("unknown_host", f"there is no host {name}", remedy)


def lacks(host: Host, part: str) -> Problem:
    remedy = f"it needs none to run agents: os-sdlc run --host {host.name}"
    return Problem("host_unsupported", f"the host {host.name} has no {part}", remedy)


@cache
def _plug_ins() -> dict[str, str]:
    from importlib.metadata import entry_points  # this import and the scan cost more than a step

    return {each.name: each.value for each in entry_points(group=_ENTRY_POINTS)}


def settings_paths() -> list[str]:
    paths = [FOLDER]
    for name in names():
        with suppress(Problem):  # a broken plug-in runs no agents
            host = host_named(name)
            paths += filter(None, [host.settings_folder, *host.other_settings])
    return paths
