"""The entry. Hooks and agents start a process for each step, so a plain line skips click."""

import gc
import os
import sys

from os_sdlc.errors import WrongUsage


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and the ledger must not get its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError:  # not even an error can be printed
        status = 1
    if os.environ.get("OS_SDLC_DEBUG"):  # a profiler writes its file as the process ends
        sys.exit(status)
    # All is committed and closed by now, and Python's own tidying costs a tenth of a hook's time.
    os._exit(status)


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
