"""The entry. Hooks and agents start a process for each step, so a plain line skips click."""

import gc
import os
import sys

from os_sdlc.errors import WrongUsage

_PASSED_ASIDE = "OS_SDLC_DB_ARGUMENTS"


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and the ledger must not get its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        status = run(_arguments())
        sys.stdout.flush()
    except OSError:  # not even an error can be printed
        status = 1
    if os.environ.get("OS_SDLC_DEBUG"):  # a profiler writes its file as the process ends
        sys.exit(status)
    # All is committed and closed by now, and Python's own tidying costs a tenth of a hook's time.
    os._exit(status)


def _arguments() -> list[str]:
    """If --db holds a password, start again without it: any user can read a command line."""
    arguments = sys.argv[1:]
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    named = {at: each[5:] for at, each in enumerate(own) if each.startswith("--db=")}
    named |= {at: each for at, each in enumerate(own) if at and own[at - 1] == "--db"}
    if not any("://" in each or "=" in each for each in named.values()):
        return arguments
    import json

    from os_sdlc.system.postgres_login import as_url, split_url

    if aside := os.environ.pop(_PASSED_ASIDE, None):
        whole = json.loads(aside)
        return [whole.get(str(at), each) for at, each in enumerate(arguments)]
    shown, whole = list(arguments), {}
    for at, address in named.items():
        if (url := split_url(as_url(address) or "")).secrets:
            shown[at], whole[at] = own[at].replace(address, str(url)), own[at]
    if whole:
        python = sys.orig_argv[: -len(arguments)]
        environment = {**os.environ, _PASSED_ASIDE: json.dumps(whole)}
        os.execve(sys.executable, [sys.executable, *python[1:], *shown], environment)
    return arguments


def run(arguments: list[str]) -> int:
    from os_sdlc.cli.output import report_failure

    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    try:
        return _route(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        return report_failure(error, as_json="--json" in own)


def _route(arguments: list[str]) -> int:
    name = (arguments[2:] if arguments[:1] == ["--db"] else arguments)[:1]
    is_hook = name == ["hook"] and not {"--help", "-h"} & set(arguments)
    alone = arguments[0].replace("_", "-") if len(arguments) == 1 else None
    if is_hook or (alone in ("subagent-start", "subagent-stop") and not os.isatty(0)):
        from os_sdlc.cli.hook_mode import hook_from

        return hook_from(arguments)
    from os_sdlc.cli import fast_path
    from os_sdlc.cli.declaring import command_named

    command = command_named(arguments[0]) if arguments else None
    if command and (values := fast_path.read(command, arguments[1:])) is not None:
        try:
            return command.run(values)
        except WrongUsage as wrong:
            from os_sdlc.cli.app import show_usage_error

            return show_usage_error(arguments[0], command, wrong)
    from os_sdlc.cli.app import invoke

    return invoke(arguments)
