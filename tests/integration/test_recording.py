"""Every command's text and JSON over one scenario, held against a recording.

A change in behaviour shows as a diff of `tests/recording/*.txt`. If it is meant, record again:
RECORD=1 .venv/bin/pytest tests/integration/test_recording.py
"""

import json
import os
import re
import shlex

import pytest

from tests.support.programs import BIN, CHECKOUT

RECORD = os.environ.get("RECORD")
MAP = """
name: tour
vars: {check: test -e built}
nodes:
  build: {agent: programmer, prompt: Build it., edges: {done: check, error: triage}}
  check: {run: "${check}", edges: {pass: review, fail: build, error: triage}}
  review:
    parallel: {style: {host: codex, model: big}, lint: {run: echo clean}}
    edges: {pass: complete, fail: build, error: triage}
  triage: {ask: "What now?", edges: {redo: build, abandon: failed}}
"""
SCENARIO = """
status
next-step
stats
run
brief 1
validate tour
graph tour
graph tour --format mermaid
graph tour --format dot
simulate tour
simulate ship --verdict check=fail --verdict land=conflict
init --map bugfix
start 'Add CSV export' --map tour
start 'Fix the cart' --map tour --worktree --set check=true
start 'Share a checkout' --map tour
start Task --map tuor
start Task --map tour --set chek=x
start ' '
start Task --file task.md
next-step --limit 2
next_step
subagent-start 1 --agent-id a1
subagent-start 1
brief 2 --full
extend 1 10
tell 1 'Use the csv module.'
pause 3
next-step 3
unpause
subagent-stop 1 --verdict dnoe --content 'Built it.'
subagent-stop 1 --verdict done --content 'Built it.'
subagent-stop 1 --verdict done --content 'Built it twice.'
handoff 1
handoff 1 --late
subagent-stop 4 --content 'Not mine.'
gate --dispatch 4
gate --wait
gate --wait 1
gate -- touch built
subagent-stop 2 --content ''
subagent-stop 2 --verdict done --content 'Late.'
status
answer 6 reod
answer 5 redo
resume 2 --accept 2
answer 6 redo --note 'Too late.'
cancel 3
cancel 3
resume 3 --at chek
resume 3 --at check
subagent-stop 5 --verdict error --content 'Stuck.'
next-step 1 --wait --timeout 0
answer 8 abandon --note Enough.
release 2
next-step 2
gate --dispatch 9
run --dispatch 10 --agent-command 'touch made; echo Fine.; echo verdict: pass'
run 2 --agent-command true
run --dispatch 99
next-step 2
release 2
release 2 --force
cancel 3
resume 1 --dir ..
next-step
status --all
implementation-status 1
implementation-status 2
implementation-status 9
logs 1
answer --task 1 redo
stats --all
probe nothing.jsonl
start --backlog ../tasks.md --dry-run
start --backlog ../tasks.md --map chore --worktree
start 'Afterwards' --key later --after 4 --map chore
start 'Afterwards' --key later
next-step 6
run 4 --agent-command 'echo MIT > LICENCE; echo Fine.; echo verdict: done'
diff 4
diff 4 --stat
land 4 5 --check true
status --state waiting
report
report --format markdown
prune --dry-run
prune
revert 5 --check true
revert 4 --check true
status --state reverted
setup claude
setup codex
setup codex --remove
"""
CHANGING = {
    r"\d{4}-\d\d-\d\d([T ][\d:]+Z?)?|\d\d:\d\d:\d\d": "TIME",
    r"\b[0-9a-f]{12}([0-9a-f]{28})?\b": "COMMIT",
    r"(?<=Since )\w{3} \d+ \w{3} \d\d:\d\d": "TIME",
    r"(?<=/checkouts/)[0-9a-f]{16}": "POOL",
    r"(END_\d+)_\d+": r"\1",
    r'("(age|median|p95)_seconds": )[\d.]+': r"\g<1>0",
    r" +\b\d+[sm]\b": " SPAN",
}


def set_the_scene(project):
    project.write(".os-sdlc/maps/tour.yaml", MAP)
    project.write(".os-sdlc/maps/chore.yaml", "name: chore\nnodes: {do: {edges: {done: complete}}}")
    project.write("../tasks.md", "- [ ] Add a licence\n- [ ] Add a logo\n")
    project.commit()


def steady(text, project):
    text = text.replace(str(BIN), "/.venv/bin")  # the tests may run in another environment
    text = text.replace(str(project.root.parent), "").replace(str(CHECKOUT), "")
    for pattern, name in CHANGING.items():
        text = re.sub(pattern, name, text)
    return text


def in_order(value):
    """The order of an object's fields means nothing."""
    return json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


@pytest.mark.parametrize("form", ["text", "json"])
def test_each_command_prints_what_was_recorded(project, monkeypatch, form):
    monkeypatch.setenv("COLUMNS", "1000")  # so that no line wraps where a path happens to end
    set_the_scene(project)
    played = []
    for line in SCENARIO.strip().splitlines():
        command, *arguments = shlex.split(line)
        status, out, err = project.run(command, *(["--json"] if form == "json" else []), *arguments)
        if form == "json":
            out, err = out and in_order(json.loads(out)), ""
        played.append(f"$ os-sdlc {line}\n{out}{err}[exit {status}]\n")
    recording = CHECKOUT / f"tests/recording/{form}.txt"
    if RECORD:
        recording.write_text(steady("\n".join(played), project))
    assert steady("\n".join(played), project) == recording.read_text()
