"""`make stress ARGS='--seed 7 --kills 200 --database sqlite'`"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

from tests.stress.night.trial import night
from tests.stress.trial import stress
from tests.support import postgres
from tests.support.project import Project

SCENARIOS = {"crowd": stress, "night": night, "local-night": partial(night, has_a_remote=False)}
SHOWN = 20


def _isolate(folder):
    """The crowd must not find the caller's own ledger, session, notifier or gate slots."""
    kept = {"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder, "LANG": "C.UTF-8"}
    os.environ.clear()
    os.environ.update(kept, OS_SDLC_GATE_SLOTS="2")
    for who in ("AUTHOR", "COMMITTER"):
        os.environ.update({f"GIT_{who}_NAME": "Test", f"GIT_{who}_EMAIL": "test@example.com"})
    tempfile.tempdir = None


def _run_on(database, scenario, folder, seed, kills):
    folder.mkdir()
    _isolate(str(folder))
    with ExitStack() as stack:
        if database == "postgres":
            server = stack.enter_context(postgres.Server(durable=True))
            os.environ["OS_SDLC_DB"] = server.new_database()
        project = Project(folder / "shop")
        stack.enter_context(chdir(project.root))
        trial = SCENARIOS[scenario](project, seed, kills)
    print(f"the {scenario} on {database}, seed {seed}")
    for name, figure in {**trial.figures, "violations": len(trial.violations)}.items():
        print(f"  {name:34}{figure}")
    for violation in trial.violations[:SHOWN]:
        print(f"    {violation}")
    sys.stdout.flush()
    return not trial.violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=1000, metavar="N")
    parser.add_argument("--database", choices=("sqlite", "postgres", "both"), default="both")
    parser.add_argument("--only", choices=SCENARIOS)
    options = parser.parse_args()
    databases = ("sqlite", "postgres") if options.database == "both" else (options.database,)
    if "postgres" in databases and not postgres.find_programs():
        parser.error("PostgreSQL is missing: install it, or use --database sqlite")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    folder = Path(tempfile.mkdtemp(prefix="os-sdlc-stress-"))
    passed = [
        _run_on(database, name, folder / f"{name}-{database}", options.seed, options.kills)
        for name in ([options.only] if options.only else SCENARIOS)
        for database in databases
    ]
    if not all(passed):
        sys.exit(f"Rules were broken. The run's files are kept in {folder}")
    shutil.rmtree(folder)


main()
