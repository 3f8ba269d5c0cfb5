"""A new release is installed while an earlier one is at work."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from os_sdlc.ledger import connection
from os_sdlc.system.locks import is_held
from tests.support.browser import serve
from tests.support.commands import DONE, held
from tests.support.landing import until
from tests.support.programs import CHECKOUT, EXECUTABLE, pid_in
from tests.support.project import finish
from tests.support.released import Release

ONE_STEP = "nodes: {one: {edges: {done: complete}}}"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return Release("bcee2e4", tmp_path_factory.mktemp("release"))


@contextmanager
def running(release, *arguments):
    with subprocess.Popen(release.command(*arguments), stdout=subprocess.PIPE, text=True) as runner:
        try:
            yield runner
        finally:
            runner.kill()


def test_the_format_waits_for_an_earlier_runner_and_its_agents_handoff_counts(
    project, each_database, earlier
):
    earlier.ok("start", "Task", "--map", project.write("../map.yaml", ONE_STEP))
    stop = f"{EXECUTABLE} subagent-stop 1 --verdict done --content 'All of it.'"
    with running(earlier, "run", 1, "--agent-command", f"{held('agent')}; {stop}") as runner:
        pid_in(project.root / "agent.pid")
        refusal = project.error("status")
        assert (refusal["code"], "`run`" in refusal["message"]) == ("ledger_in_use", True)
        project.write("agent.go", "")
        assert finish(runner).status == 0
    assert project.dispatch(1)["content"] == "All of it."


def test_it_waits_for_an_idle_one_that_holds_no_lock(project, each_database, earlier):
    asks = "nodes: {one: {ask: Well, edges: {fine: two}}, two: {edges: {done: complete}}}"
    earlier.ok("start", "Task", "--map", project.write("../map.yaml", asks))
    earlier.ok("start", "Task", "--map", project.write("../map.yaml", ONE_STEP))
    with running(earlier, "run", 1, 2, "--watch", "--agent-command", DONE) as runner:
        next(line for line in runner.stdout if "done after" in line)
        earlier.ok("status")  # by its end, the step has let go of its lock
        assert project.error("status")["code"] == "ledger_in_use"
    assert project.history(2)["implementation_state"] == "complete"


def test_a_later_release_waits_for_a_runner_of_this_one(project, monkeypatch):
    project.start(ONE_STEP)
    runner = project.spawn("run", 1, "--watch", "--agent-command", DONE)
    next(line for line in runner.stdout if "done after" in line)
    locks = project.root / ".os-sdlc/state/locks"
    # Or the step's own lock would pass for the runner's.
    until(lambda: all("format" in each.name for each in locks.iterdir() if is_held(str(each))))
    monkeypatch.setattr(connection, "REVISIONS", (*connection.REVISIONS, "later"))
    assert "on this machine" in project.error("status")["message"]


def test_two_new_runners_dont_wait_for_each_other(project, earlier):
    earlier.ok("start", "Task", "--map", project.write("../map.yaml", ONE_STEP))
    runners = [project.spawn("run", "--agent-command", DONE) for _ in range(2)]
    assert [finish(each).status for each in runners] == [0, 0]


@pytest.fixture
def installed(tmp_path):
    """A private copy of the package."""
    return shutil.copytree(CHECKOUT / "os_sdlc", tmp_path / "site/os_sdlc")


def replace_with_another_release(package):
    for path in package.rglob("*.*"):
        if path.suffix in (".py", ".html", ".js"):
            path.write_text("raise ImportError('another release')")


def test_a_runner_keeps_the_code_that_it_began_with(project, installed):
    project.ok("start", "Task", "--map", "ship", "--set", "check=true")
    verdict = "[ $OS_SDLC_NODE = review ] && v=pass; printf 'Did it.\\nverdict: %s' ${v:-done}"
    agent = f"echo new > made; cd; {held('agent')}; {verdict}"
    runner = project.spawn("run", "--agent-command", agent, env={"PYTHONPATH": installed.parent})
    home = project.root / os.environ["HOME"]
    pid_in(home / "agent.pid")
    replace_with_another_release(installed)
    (home / "agent.go").touch()
    result = finish(runner)
    assert (result.status, (project.root / "made").exists()) == (0, True), result


def test_the_page_keeps_the_code_that_it_began_with(project, installed):
    project.start()
    site = serve(project, env={"PYTHONPATH": installed.parent})
    replace_with_another_release(installed)
    for path in ("/", "/static/page.js"):
        reply = site.get(path)
        assert (reply.status, "another release" in reply.text) == (200, False)
