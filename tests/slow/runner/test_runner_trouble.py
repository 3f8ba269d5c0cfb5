"""The runner's own trouble, or one task's, costs no healthy agent anything."""

import os
import resource
import shutil
import signal

import pytest

from os_sdlc.ledger import maps
from os_sdlc.system.locks import Lock, is_held
from tests.support import transcripts as t
from tests.support.commands import DONE, held
from tests.support.programs import eventually, missing, pid_in
from tests.support.project import finish

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
TWO_STEPS = "nodes: {one: {edges: {done: two, error: two}}, two: {edges: {done: complete}}}"


def test_a_lock_answers_without_its_file_and_only_for_itself(tmp_path):
    living, dead = (Lock(str(tmp_path / ".os-sdlc/state/locks")) for _ in range(2))
    dead.close()
    shutil.rmtree(tmp_path / ".os-sdlc")
    assert (is_held(living.path), is_held(dead.path)) == (True, False)
    living.close()
    assert not is_held(living.path)


@pytest.mark.parametrize("node", ["edges: {done: complete}", "run: sh w, edges: {pass: complete}"])
@pytest.mark.parametrize("dies", [False, True])
def test_with_its_lock_file_gone_only_a_dead_runner_is_dead(project, node, dies):
    project.write("w", f"rm -r .os-sdlc/state/locks && {held('work')}; {DONE}")
    project.start(f"nodes: {{work: {{{node}}}}}")
    runner = project.spawn("run", "--agent-command", "sh w")
    pid_in(project.root / "work.pid")
    assert project.ending(1) == "running"
    if dies:
        runner.kill()
        eventually(lambda: project.dispatch(1)["reason"])
    else:
        project.write("work.go", "")
        assert finish(runner).status == 0


def test_a_full_disk_is_waited_out(project):
    if not hasattr(resource, "prlimit"):
        missing("prlimit")
    for _ in range(2):
        project.start(ONE_STEP)
    agent = f"{held('$OS_SDLC_IMPLEMENTATION')}; {DONE}"
    runner = project.spawn("run", "--jobs", 2, "--share-directory", "--agent-command", agent)
    for id in (1, 2):
        pid_in(project.root / f"{id}.pid")
    limits = resource.prlimit(runner.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(runner.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    project.write("1.go", "")
    assert "is full" in next(line for line in runner.stdout if "waits to store" in line)
    resource.prlimit(runner.pid, resource.RLIMIT_FSIZE, limits)
    project.write("2.go", "")
    assert (finish(runner).status, project.ending(1), project.ending(2)) == (0, "done", "done")


@pytest.mark.parametrize("limit", ["-Sn 64", "-n 64"])
def test_few_open_files_fail_no_branch(project, limit):
    branches = ", ".join(f"a{n}: {{}}, c{n}: {{run: 'true'}}" for n in range(12))
    project.start(f"nodes: {{all: {{parallel: {{{branches}}}, edges: {{pass: complete}}}}}}")
    result = project.paste(
        f"ulimit {limit}; os-sdlc run --agent-command 'echo x; echo verdict: pass'"
    )
    assert result.status == 0, result
    assert project.sql("SELECT verdict, count(*) FROM dispatches GROUP BY 1") == [("pass", 24)]


def test_too_few_open_files_for_one_step_spend_nothing(project):
    project.start()
    result = project.paste("ulimit -n 20; os-sdlc run --json --agent-command true")
    assert (result.json["error"]["code"], project.rows()[0]["state"]) == ("system_error", "ready")


def test_a_second_runner_says_what_it_waits_for(project):
    project.start(TWO_STEPS)
    first = project.spawn("run", "--agent-command", f"{held('agent')}; {DONE}")
    pid_in(project.root / "agent.pid")
    second = project.spawn("run", "--agent-command", DONE)
    assert "waits for one (dispatch 1), which another runner" in second.stdout.readline()
    first.send_signal(signal.SIGTSTP)
    os.waitpid(first.pid, os.WUNTRACED)
    project.expire(1)
    assert "is suspended" in second.stdout.readline()
    first.kill()
    assert finish(second).status == 0


def damage_map(project, monkeypatch, id):
    owned = "digest = (SELECT map_digest FROM implementations WHERE id = :id)"
    project.sql(f"UPDATE maps SET definition = '[' WHERE {owned}", id=id)
    monkeypatch.setattr(maps, "_thawed", {})


@pytest.mark.parametrize("by", ["reaper", "reconciler"])
def test_one_tasks_trouble_in_the_sweep_is_its_own(project, each_database, monkeypatch, by):
    for id, map in enumerate((ONE_STEP, TWO_STEPS, ONE_STEP), 1):
        project.begin(map)
        if by == "reconciler":
            path = t.append(project.root / f"{id}.jsonl", t.prompt(id))
            project.ok("subagent-start", id, "--transcript", path)
    for id in (1, 2, 3) if by == "reconciler" else ():
        t.append(project.root / f"{id}.jsonl", t.assistant("Bye."))
    damage_map(project, monkeypatch, 2)
    project.advance(minutes=2 if by == "reconciler" else 999)
    result = project.run("implementation-status", 1)
    assert (result.status, "warning: task 2" in result.err) == (0, True)
    assert project.sql("SELECT settled_by FROM dispatches ORDER BY id") == [(by,), (None,), (by,)]


def test_a_map_that_cant_be_read_stops_no_other_task(project, monkeypatch):
    project.start(TWO_STEPS)
    project.start(ONE_STEP)
    damage_map(project, monkeypatch, 1)
    result = project.run("run", "--agent-command", DONE, "--json")
    assert (result.status, project.history(2)["implementation_state"]) == (1, "complete")
    assert "task 1 was set aside" in result.json["stopped"]


def test_no_variable_points_a_step_at_another_repository(project):
    listed = set(project.git("rev-parse", "--local-env-vars").split())
    redirects = listed - {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"}
    project.start("nodes: {a: {edges: {done: b}}, b: {run: env > b, edges: {pass: complete}}}")
    inherited = {**dict.fromkeys(redirects, "/nowhere"), "GIT_CONFIG_COUNT": "0"}
    assert project.call("run", "--agent-command", f"env > a; {DONE}", env=inherited).status == 0
    for step in "ab":
        seen = {line.partition("=")[0] for line in (project.root / step).read_text().split("\n")}
        assert seen & listed == {"GIT_CONFIG_COUNT"}
