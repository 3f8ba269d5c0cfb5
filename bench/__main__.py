"""Time a real installation against its targets. Exit 1 if one is missed."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench import report
from bench.cases import (
    backlog,
    history,
    idling,
    landing,
    loop,
    page,
    peers,
    queue,
    runner,
    scale,
    watching,
)
from bench.installing import Unavailable, install_product
from bench.lab import Lab

OURS = {
    "night": queue.night,
    "conflicts": queue.conflicts,
    "scale": scale.growth,
    "step": loop.step,
    "hooks": loop.hooks,
    "tool-hooks": loop.tool_hooks,
    "postgres": loop.postgres,
    "probe": watching.probe,
    "agents": watching.agents,
    "active": watching.active,
    "run": runner.steps,
    "run-memory": runner.memory,
    "backlog": backlog.loading,
    "waiting": backlog.waiting,
    "dependents": backlog.running,
    "land": landing.landing,
    "history": history.step_loop,
    "board": history.board,
    "page": page.board,
    "page-diff": page.diff,
    "stats": history.stats,
    "watch": idling.idle,
}
PEERS = {
    "mergetrain": queue.batch,
    "temporal": peers.temporal,
    "dbos": peers.dbos,
    "langgraph": peers.langgraph,
}
CASES = OURS | PEERS


def parse():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--pairs", type=int, default=30, metavar="N", help="default: 30")
    parser.add_argument("--no-peers", action="store_true", help=f"leave out {', '.join(PEERS)}")
    options = parser.parse_args()
    if options.pairs < 1:
        parser.error("--pairs must be at least 1")
    return options


def main():
    options = parse()
    names = [name for name in options.only or CASES if name in OURS or not options.no_peers]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped
    print("installing the checkout", file=sys.stderr)
    programs = install_product()
    rows, skipped = [], []
    with tempfile.TemporaryDirectory(prefix="os-sdlc-bench-") as folder:
        lab = Lab(Path(folder).resolve(), programs, options.pairs)
        for name in names:
            print(f"{time.strftime('%H:%M:%S')} measuring {name}", file=sys.stderr)
            try:
                rows += CASES[name](lab)
            except Unavailable as why:
                skipped.append(f"Skipped {name}: {why}.")
    print(report.table(rows), report.conditions(options.pairs), *skipped, sep="\n\n")
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Unavailable as why:
        sys.exit(f"error: {why}")
    except KeyboardInterrupt:
        sys.exit(130)
