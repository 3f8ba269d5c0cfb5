"""Ten times the usual queue, and ten times the usual repository: nothing may grow faster."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from bench.lab import expect
from bench.report import Row, at_most
from bench.repository import Repository, chain

TIMES = 10
USUAL_TASKS, USUAL_FILES = 30, 3000
FEW_TASKS, FEW_FILES, FILES_IN_A_FOLDER = 3, 30, 30
_AGENT = 'echo done > "part$OS_SDLC_IMPLEMENTATION"; echo Done.; echo "verdict: done"'
_UNITS = {"time": "s", "peak memory": "MiB", "disk": "MiB"}


class Cost(NamedTuple):
    seconds: float
    mebibytes_of_memory: float
    mebibytes_of_disk: float  # what the landing adds to the repository, the ledger and the cache


def growth(lab):
    usual, large = (_land_all(lab, USUAL_TASKS * times, FEW_FILES) for times in (1, TIMES))
    yield from _compared(f"{USUAL_TASKS * TIMES} tasks", large, f"{USUAL_TASKS} tasks", usual)
    usual, large = (_land_all(lab, FEW_TASKS, USUAL_FILES * times) for times in (1, TIMES))
    yield from _compared(f"{USUAL_FILES * TIMES:,} files", large, f"{USUAL_FILES:,} files", usual)


def _compared(name, large, usual_name, usual):
    for (what, unit), more, less in zip(_UNITS.items(), large, usual, strict=True):
        measured, baseline = f"{more:.1f} {unit}", f"{usual_name}, {less:.1f} {unit}"
        yield Row(f"`land --all`, {name}: {what}", measured, baseline, more / less, at_most(TIMES))


def _land_all(lab, tasks, files):
    repository = _with_complete_tasks(lab, tasks, files)
    places = repository.root, Path(lab.environment["HOME"])
    disk_before, began = _disk(lab, places), time.perf_counter()
    memory = lab.weigh(lambda: repository.call("land", "--all", "--check", "true").cost)
    seconds = time.perf_counter() - began
    expect(len(list(repository.root.glob("part*"))) == tasks, "some work is not on the base")
    return Cost(seconds, memory, _disk(lab, places) - disk_before)


def _with_complete_tasks(lab, tasks, files):
    repository, backlog, map = Repository(lab), lab.folder() / "tasks.md", lab.root / "one.yaml"
    for number in range(files):
        folder = repository.root / f"folder{number // FILES_IN_A_FOLDER}"
        folder.mkdir(exist_ok=True)
        (folder / f"file{number}.py").write_text(f"# {number}\n" * 40)
    repository.git("config", "gc.auto", "0")  # or git would pack the files while we measure
    repository.commit("Add the files")
    backlog.write_text("".join(f"- [ ] Add part {n}\n" for n in range(tasks)))
    map.write_text(json.dumps(chain(1)))
    repository.call("start", "--backlog", backlog, "--map", map, "--worktree")
    repository.call("run", "--jobs", 2, "--agent-command", _AGENT)
    return repository


def _disk(lab, places):
    return (
        sum(int(line.split()[0]) for line in lab.run("du", "-sk", *places).out.splitlines()) / 1024
    )
