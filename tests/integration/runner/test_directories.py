"""One task at a time works in a directory."""

import signal

import pytest

from tests.support.commands import DONE, held
from tests.support.nights import Night
from tests.support.programs import pid_in
from tests.support.project import finish

ONE_STEP = "nodes: {one: {edges: {done: complete}}}"
TWO_STEPS = "nodes: {one: {edges: {done: two}}, two: {edges: {done: complete}}}"
NOTES = f'echo $OS_SDLC_IMPLEMENTATION >> "$HOME/order"; {DONE}'
# It ends only if two such agents are at work together.
MEETS = f"""
    cd; touch met.$OS_SDLC_DISPATCH; until set -- met.*; [ $# = 2 ]; do sleep 0.02; done; {DONE}
"""


def order(tmp_path):
    return "".join((tmp_path / "home/order").read_text().split())


def test_tasks_take_whole_turns_in_a_checkout_and_the_run_says_so_once(project, tmp_path):
    project.write("part/file", "")
    project.configure("share_directory: true")
    for flags in ((), ("--dir", "part"), ()):
        project.start(TWO_STEPS, *flags)
    result = project.run("run", "--jobs", 3, "--no-share-directory", "--agent-command", NOTES)
    assert (result.status, order(tmp_path)) == (0, "112233")
    assert result.out.count(f"one task at a time works in {project.root}") == 1


@pytest.mark.parametrize("how", ["flag", "setting", "worktrees"])
def test_tasks_go_side_by_side(project, how):
    for _ in range(2):
        project.start(ONE_STEP, *["--worktree"] * (how == "worktrees"))
    if how == "setting":
        project.configure("share_directory: true")
    flags = ["--share-directory"] * (how == "flag")
    assert project.call("run", "--jobs", 2, *flags, "--agent-command", MEETS).status == 0


def test_a_family_counts_as_one(project):
    project.write("../child.yaml", ONE_STEP)
    project.write("list", "```tasks\n- a\n- b\n```\n")
    project.start("""
        nodes:
          plan: {run: cat list, edges: {pass: all}}
          all: {map: child.yaml, each: plan, edges: {pass: complete}}
    """)
    assert project.call("run", "--jobs", 2, "--agent-command", MEETS).status == 0


@pytest.mark.parametrize("second", ["task", "dispatch", "ledger"])
def test_another_runner_waits_for_its_turn(project, tmp_path, second):
    project.start(TWO_STEPS)
    db = ["--db", tmp_path / "other.db"] * (second == "ledger")
    id = project.start(ONE_STEP, *db)
    first = project.spawn("run", 1, "--agent-command", f"{held('first')}; {NOTES}")
    pid_in(project.root / "first.pid")
    what = ["--dispatch", project.steps(id)[0]["dispatch_id"]] if second == "dispatch" else [id]
    late = project.spawn("run", *what, *db, "--agent-command", f"echo 2 >> ~/order; {DONE}")
    assert "waits for task 1" in late.stdout.readline()
    project.write("first.go", "")
    assert (finish(first).status, finish(late).status, order(tmp_path)) == (0, 0, "112")


def test_a_killed_runners_agent_is_dead_before_the_next_task_begins(project):
    project.start(ONE_STEP)
    project.start(ONE_STEP)
    first = project.spawn("run", 1, "--agent-command", f"trap '' TERM; {held('first')}")
    agent = pid_in(project.root / "first.pid")
    late = project.spawn("run", 2, "--agent-command", f"ps -o stat= -p {agent} > seen; {DONE}")
    late.stdout.readline()
    first.send_signal(signal.SIGKILL)
    assert finish(late).status == 0
    assert (project.root / "seen").read_text().strip()[:1] in ("", "Z")


def test_an_agent_that_waits_for_a_limit_keeps_its_half_done_work_to_itself(project, tmp_path):
    project.start(ONE_STEP)
    project.start("nodes: {a: {run: 'echo 2 >> ~/order', edges: {pass: complete}}}")
    night = Night(project)

    def meanwhile():
        night.waits()
        project.write("reset", "")
        project.advance(minutes=16)

    options = {"agent_command": f"[ -e reset ] || exit 75; {NOTES}", "wait_for_limit": True}
    night.run("", meanwhile=meanwhile, share_directory=False, **options)
    assert order(tmp_path) == "12"
