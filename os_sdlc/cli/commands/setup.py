"""The commands that set os-sdlc up, and those that start its other front ends."""

import json
import secrets
import sys
from contextlib import suppress

from os_sdlc.api.replies import Setting
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import print_json, report, say, warn
from os_sdlc.client import Client
from os_sdlc.errors import Problem, missing_extra
from os_sdlc.hosts import DEFAULT as DEFAULT_HOST
from os_sdlc.hosts import WITH_HOOKS
from os_sdlc.system.own_code import keeping_own_code
from os_sdlc.text import one_line


@command(
    argument("|".join(WITH_HOOKS), "host"),
    flag("--user", "For all your repositories, and not only this one."),
    flag("--remove", "Take out what setup put in."),
    examples=(
        f"setup {DEFAULT_HOST}",
        f"setup {WITH_HOOKS[-1]} --user",
        f"setup {DEFAULT_HOST} --remove",
    ),
)
def setup(client: Client, host: str, user: bool, remove: bool, as_json: bool) -> None:
    """Install hooks, permissions, the orchestrator skill and agents for a host."""
    reply = client.setup(host, user=user, remove=remove)
    changes, notes = reply["changes"], {"kept": " (yours, so left as it is)"}
    lines = [f"{each['action']:8}{each['path']}{notes.get(each['action'], '')}" for each in changes]
    if all(each["action"] == "kept" for each in changes):
        lines.append("Nothing to change.")
    if reply["advice"]:
        lines.append(f"\n{reply['advice']}")
    report(as_json, reply, "\n".join(lines))


def _setting_line(setting: Setting) -> str:
    value = setting["value"]
    shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = "none" if value in (None, []) else one_line(shown, 500)
    return f"  {setting['name']:21} {shown}  ({setting['source']})"


@command(examples=("doctor",))
def doctor(client: Client, as_json: bool) -> int:
    """Check the ledger, the hosts and their hooks, and list the settings. Exit 1 on a problem."""
    health, lines = client.doctor(), []
    for each in health["findings"]:
        lines.append(f"{each['status']:8} {each['check']}: {each['message']}")
        lines += [f"{'':9}fix: {each['remedy']}"] if each["remedy"] else []
    lines += ["", "Settings:", *map(_setting_line, health["settings"])]
    report(as_json, health, "\n".join(lines))
    return 0 if health["ok"] else 1


@command(examples=("demo",), ledger=False)
def demo(client: Client, as_json: bool) -> None:
    """Watch scripted agents take a backlog to a green main. Needs no model and no account."""
    from os_sdlc.demo import tell

    board = tell(warn if as_json else say)
    if as_json:
        print_json(board)


def _port(typed: str) -> int:
    if (port := parameters.whole_number(0)(typed)) > 65535:
        raise ValueError(f"{port} is more than 65535.")
    return port


@command(
    option(
        "--port", "N", "The port on 127.0.0.1; 0 picks a free one.", convert=_port, default=7352
    ),
    flag("--steer", "Let the browser act, even though this is not run at a terminal."),
    examples=("web", "web --port 0"),
    reports=False,
)
@keeping_own_code()
def web(client: Client, port: int, steer: bool) -> None:
    """Review, answer and land in a browser, until Ctrl-C.

    The address holds a secret, and only a browser that has opened it can read. At a terminal, that
    browser can act too.
    """
    try:
        from os_sdlc.web import actions, server
    except ModuleNotFoundError:
        raise missing_extra("web", "the web page") from None
    with suppress(Problem):  # this sweeps; any trouble is shown on the page
        client.status()
    secret = secrets.token_urlsafe(24)
    landings = actions.Landings(client.db)
    try:
        server.serve(
            server.site(client, secret, landings, steers=steer or sys.stdout.isatty()),
            port,
            client,
            lambda url: say(f"The board is at {url}#secret={secret} (Ctrl-C stops it)"),
        )
    finally:
        for line in landings.stop():
            say(line)


@command(
    flag("--steer", "Also offer gates, and what a person does: start, answer, land and so on."),
    examples=("mcp", "mcp --steer"),
    reports=False,
)
@keeping_own_code()
def mcp(client: Client, steer: bool) -> None:
    """Serve the commands as MCP tools, on stdin and stdout."""
    try:
        from os_sdlc.mcp.server import serve
    except ModuleNotFoundError:
        raise missing_extra("mcp", "the MCP server") from None
    serve(client.db, steer=steer)
