"""A backlog: what it costs to load, to have waiting, and to run through."""

import json
import random
from itertools import count

from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import ENDLESS, TASK, Repository, chain
from bench.trials import StepLoop

TASKS = 1000
DEPENDENT_TASKS, JOBS, LONGEST_CHAIN = 100, 8, 12


def _as_yaml(batch):
    return "".join(
        f"- task: {TASK} ({batch}.{n})\n  key: t{batch}-{n}\n  priority: {n % 3}\n"
        + (f"  after: [t{batch}-{n - 1}]\n" if n % 10 else "")
        for n in range(TASKS)
    )


def _as_markdown(batch):
    return "".join(f"- [ ] {TASK} ({batch}.{n})\n  Quote as RFC 4180 says.\n" for n in range(TASKS))


def _as_issues(batch):
    numbers = range(batch * TASKS, (batch + 1) * TASKS)
    return json.dumps([{"number": n, "title": TASK, "body": f"{TASK}\r\n" * 5} for n in numbers])


FORMS = {
    "YAML with dependencies": ("tasks.yaml", _as_yaml),
    "Markdown": ("tasks.md", _as_markdown),
    "issues": ("issues.json", _as_issues),
}


def loading(lab):
    for form, (name, written) in FORMS.items():
        costs, floors = lab.alternate(_loader(lab, name, written), lab.floor)
        what = f"`start --backlog --worktree`, {TASKS:,} tasks, {form}"
        yield ratio(what, costs, "the floor", floors, at_most(12))


def _loader(lab, name, written):
    """A trial that adds new tasks, on the bundled map, to a ledger that grows with each."""
    repository, path, batches = Repository(lab), lab.folder() / name, count(1)
    repository.start(ENDLESS)

    def load():
        path.write_text(written(next(batches)))
        done = repository.call("start", "--backlog", path, "--worktree")
        expect([each["created"] for each in done.json["implementations"]] == [True] * TASKS, done)
        return done.cost

    return load


def waiting(lab):
    crowded, alone = StepLoop(Repository(lab)), StepLoop(Repository(lab))
    path = lab.folder() / "tasks.md"
    path.write_text(_as_markdown(1))
    crowded.repository.call("start", "--backlog", path, "--worktree", "--after", 1)
    steps = crowded.repository.call("next-step").json["steps"]
    expect(sum(step["action"] == "await_dependencies" for step in steps) == TASKS, steps[:3])
    among, baseline = lab.alternate(crowded.stop, alone.stop)
    what = f"`subagent-stop`, {TASKS:,} tasks waiting for its own"
    yield ratio(what, among, "none", baseline, at_most(1.2))


def _dependent_tasks():
    """Tasks that each wait for up to two of an earlier level. The longest chain is listed last."""
    chosen, levels, tasks = random.Random(1), [], []
    for n in range(DEPENDENT_TASKS - LONGEST_CHAIN):
        levels.append(level := n // 15)
        earlier = [f"t{other}" for other, its in enumerate(levels) if its < level]
        tasks.append({"key": f"t{n}", "after": chosen.sample(earlier, min(2, len(earlier)))})
    tasks += [{"key": f"c{n}", "after": [f"c{n - 1}"] if n else []} for n in range(LONGEST_CHAIN)]
    return [{"task": TASK, **each} for each in tasks]


def running(lab):
    backlog, map = lab.folder() / "tasks.json", lab.folder() / "one.yaml"
    backlog.write_text(json.dumps(_dependent_tasks()))
    map.write_text(json.dumps(chain(1)))
    repository = Repository(lab)
    repository.call("start", "--backlog", backlog, "--map", map)
    agent = "sleep 1; echo Done.; echo 'verdict: done'"
    done = repository.call("run", "--jobs", JOBS, "--share-directory", "--agent-command", agent)
    states = [row["implementation_state"] for row in done.json["implementations"]]
    expect(states == ["complete"] * DEPENDENT_TASKS, done)
    bound = max(LONGEST_CHAIN, DEPENDENT_TASKS / JOBS)
    what = f"`run --jobs {JOBS}`, {DEPENDENT_TASKS} dependent tasks of 1 s"
    yield ratio(what, [done.cost], "the work over the jobs", [bound], at_most(1.15))
