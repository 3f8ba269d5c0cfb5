"""The merge queue: a batch beside mergetrain's, and whole nights of `ship` tasks."""

import json
import shlex
from typing import NamedTuple
from unittest.mock import patch

from bench.installing import python_with
from bench.lab import expect
from bench.report import Row, at_most, below, ratio, tally
from bench.repository import Repository, chain

BRANCHES, BAD_BRANCH = 16, 11
TASKS, JOBS = 30, 8
AGENT_SECONDS, CHECK_SECONDS = 1, 3
HASTE = 10  # where only counts are wanted, agents and checks are this many times as quick
# Four waves of tasks each implement, check and review on the jobs. Then the last of them land.
LOWER_BOUND = -(-TASKS // JOBS) * (2 * AGENT_SECONDS + CHECK_SECONDS) + CHECK_SECONDS

_MERGETRAIN = {
    "version": 2,
    "project": {"name": "shop"},
    "gates": [{"name": "test", "run": "sh check.sh"}],
}
_ALL = frozenset(range(1, BRANCHES + 1))


class Scene(NamedTuple):
    name: str
    verdict: str  # the check's last line, where $runs is a file with a line for each run so far
    should_land: frozenset[int]
    most_runs: int
    pairs: int = 1  # where the check's sleep decides, one is enough


SCENES = (
    Scene("all good", "true", _ALL, 1, pairs=5),
    Scene("one bad", f"test ! -e part{BAD_BRANCH}", _ALL - {BAD_BRANCH}, 8),
    Scene("the first run is a flake", 'test $(wc -l < "$runs") -gt 1', _ALL, 7),
    Scene("the base is red", "false", frozenset(), 3),
)


class Outcome(NamedTuple):
    seconds: float
    runs: int


def batch(lab):
    python, version = python_with("mergetrain==3.7.1")
    peer, program = f"mergetrain {version}", python.parent / "mergetrain"
    for scene in SCENES:
        pairs = [
            (_land_all(lab, scene), _mergetrain(lab, scene, program))
            for _ in range(min(lab.pairs, scene.pairs))
        ]
        ours, theirs = zip(*pairs, strict=True)
        what = f"`land --all`, {BRANCHES} tasks, {scene.name}"
        yield ratio(what, _seconds_of(ours), peer, _seconds_of(theirs), below(1))
        runs = max(each.runs for each in ours)
        shown = f"{runs}, against {min(each.runs for each in theirs)}"
        yield Row(f"{what}: runs of the check", shown, "", runs, at_most(scene.most_runs))


def _seconds_of(outcomes):
    return [each.seconds for each in outcomes]


def _land_all(lab, scene):
    repository = Repository(lab)
    runs = _commit_check(repository, 1, scene.verdict)
    for number in sorted(_ALL):
        id = repository.start(chain(1), "--worktree")
        _commit_part(repository, repository.worktree(id), number)
        repository.settle(*repository.hand_out(id))
    argv = [lab.os_sdlc, "land", "--all", "--check", "sh check.sh"]
    done = lab.run(*argv, cwd=repository.root, may_fail=scene.should_land != _ALL)
    expect(_parts_on(repository, "main") == scene.should_land, done)
    return Outcome(done.cost, _lines_in(runs))


def _mergetrain(lab, scene, program):
    repository, remote = Repository(lab), lab.folder()
    (repository.root / ".mergetrain.yaml").write_text(json.dumps(_MERGETRAIN))
    (repository.root / ".gitignore").write_text(".mergetrain/\n")
    runs = _commit_check(repository, 1, scene.verdict)
    repository.git("init", "--bare", "-b", "main", remote)
    repository.git("remote", "add", "origin", remote)
    repository.git("push", "origin", "main")
    for number in sorted(_ALL):
        branch, worktree = f"task{number}", lab.folder()
        repository.git("worktree", "add", "-b", branch, worktree)
        _commit_part(repository, worktree, number)
        task = ["--task", branch, "--branch", branch, "--worktree", worktree]
        lab.run(program, "enqueue", *task, "--auto", cwd=repository.root)
    done = lab.run(program, "daemon", "--once", cwd=repository.root, may_fail=True)
    repository.git("fetch", "origin")
    expect(_parts_on(repository, "origin/main") == scene.should_land, done)
    return Outcome(done.cost, _lines_in(runs))


def night(lab):
    repository, outcome = _ship(lab, 'echo done > "part$OS_SDLC_IMPLEMENTATION"')
    expect(len(_parts_on(repository, "main")) == TASKS, "some work is not on the base")
    what = f"`run --jobs {JOBS}`, {TASKS} `ship` tasks"
    yield ratio(what, [outcome.seconds], "the lower bound", [LOWER_BOUND], at_most(1.4))
    yield tally(f"{what}: runs of the check", outcome.runs)


def conflicts(lab):
    """The worst night: every task adds a line to the end of the same file."""
    resolves = lab.folder() / "resolves"
    resolves.touch()
    repository, outcome = _ship(
        lab,
        implement='echo "$OS_SDLC_IMPLEMENTATION" >> list',
        resolve=f"kept=$(grep -v '^[<=>]' list); echo \"$kept\" > list; echo >> {_word(resolves)}",
        haste=HASTE,
    )
    lines = repository.git("show", "main:list").split()
    expect(sorted(map(int, lines)) == list(range(1, TASKS + 1)), lines)
    what = f"`run --jobs {JOBS}`, {TASKS} `ship` tasks that append to one file"
    yield tally(f"{what}: resolves", _lines_in(resolves), at_most(TASKS))
    yield tally(f"{what}: runs of the check", outcome.runs)


def _ship(lab, implement, resolve="exit 1", haste=1):
    repository, backlog = Repository(lab), lab.folder() / "tasks.md"
    (repository.root / "list").touch()
    runs = _commit_check(repository, CHECK_SECONDS / haste, "true")
    backlog.write_text("".join(f"- [ ] Add part {n}\n" for n in range(1, TASKS + 1)))
    repository.call("start", "--backlog", backlog, "--map", "ship", "--set", "check=sh check.sh")
    agent = f"""
        sleep {AGENT_SECONDS / haste}
        case $OS_SDLC_NODE in
            implement) {implement}; verdict=done;;
            resolve) {resolve}; verdict=done;;
            review) verdict=pass;;
        esac
        echo Done.; echo "verdict: $verdict"
    """
    # The check only sleeps, so it needs no core, and the bound lets each job run one.
    with patch.dict(lab.environment, OS_SDLC_GATE_SLOTS=str(JOBS)):
        done = repository.call("run", "--jobs", JOBS, "--agent-command", agent)
    states = [row["implementation_state"] for row in done.json["implementations"]]
    expect(states == ["complete"] * TASKS, done)
    return repository, Outcome(done.cost, _lines_in(runs))


def _commit_check(repository, seconds, verdict):
    """Return the file in which the check counts its runs."""
    runs = repository.lab.folder() / "runs"
    script = f'runs={_word(runs)}\necho >> "$runs"\nsleep {seconds}\n{verdict}\n'
    (repository.root / "check.sh").write_text(script)
    repository.commit("Add the check")
    return runs


def _commit_part(repository, worktree, number):
    (worktree / f"part{number}").write_text("done\n")
    repository.commit(f"Add part {number}", worktree)


def _parts_on(repository, branch):
    names = repository.git("ls-tree", "--name-only", branch).split()
    return {int(name.removeprefix("part")) for name in names if name.startswith("part")}


def _lines_in(path):
    return path.read_text().count("\n")


def _word(path):
    return shlex.quote(str(path))
