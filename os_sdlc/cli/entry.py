"""The program's entry. Hooks and the step loop start a process each time, so they skip click."""

import gc
import os
import sys

from os_sdlc.cli.output import report_failure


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
    # All is committed and closed by now, and Python's own tidying costs a tenth of a hook's time.
    os._exit(status)


def run(arguments: list[str]) -> int:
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
    command = (arguments[2:] if arguments[:1] == ["--db"] else arguments)[:1]
    is_hook = command == ["hook"] and not {"--help", "-h"} & set(arguments)
    alone = arguments[0].replace("_", "-") if len(arguments) == 1 else None
    if is_hook or (alone in ("subagent-start", "subagent-stop") and not os.isatty(0)):
        from os_sdlc.cli.hook import hook_from

        return hook_from(arguments)
    from os_sdlc.cli.shortcut import recognise

    if call := recognise(arguments):
        from os_sdlc.cli import loop

        name, options = call
        getattr(loop, name)(**options)
        return 0
    from os_sdlc.cli.app import invoke

    return invoke(arguments)
