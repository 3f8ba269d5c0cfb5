"""The bundled `pull-request` map, with a local bare remote and a stand-in for `gh`."""

import json
import os
import sys

import pytest

from os_sdlc.mapfile.nesting import BUNDLED
from tests.support import gh
from tests.support.programs import is_running, pid_in, require
from tests.support.project import finish

TASK = "--draft $(touch owned) `id`\n\nAdd CSV export."
AGENT = """
cat > "$OS_SDLC_ROOT/../brief-$OS_SDLC_NODE"
case $OS_SDLC_NODE in implement) echo first > export ;; mend) echo mended > export ;; esac
case $OS_SDLC_NODE in review*) verdict=pass ;; *) verdict=done ;; esac
printf 'Did it.\\nverdict: %s\\n' $verdict
"""


class Hub:
    def __init__(self, project):
        self.project, self.path = project, project.root.parent / "gh.json"
        self.remote = project.root.parent / "remote.git"
        project.git("init", "-q", "--bare", self.remote)
        project.git("remote", "add", "origin", self.remote)
        project.git("push", "-q", "origin", "main")
        project.write("../bin/gh", f'#!/bin/sh\nexec {sys.executable} -S {gh.__file__} "$@"').chmod(
            0o755
        )

    def run(self, *looks, logged_out=False):
        state = {"pulls": [], "checked": [], "looks": looks, "logged_out": logged_out}
        self.path.write_text(json.dumps(state))
        map = (BUNDLED / "pull-request.yaml").read_text().replace("seconds: 30", "seconds: 1")
        self.project.write("../task", TASK)
        flags = ("--map", self.project.write("../m.yaml", map), "--set", "check=touch by-product")
        self.project.ok("start", "--file", "../task", *flags)
        return self.go_on()

    def go_on(self):
        return self.project.call("run", "--agent-command", AGENT).status

    def __getitem__(self, key):
        return json.loads(self.path.read_text())[key]

    def git(self, *arguments):
        return self.project.git(*arguments, cwd=self.remote)

    def path_taken(self):
        dispatches = self.project.history()["dispatches"]
        return " ".join(f"{each['node']}:{each['verdict']}" for each in dispatches)


@pytest.fixture
def hub(project, monkeypatch):
    require("jq")
    hub = Hub(project)
    monkeypatch.setenv("GH_STATE", str(hub.path))
    monkeypatch.setenv("PATH", f"{project.root.parent / 'bin'}:{os.environ['PATH']}")
    return hub


def test_red_checks_go_to_an_agent_with_their_log_until_the_pushed_commit_is_green(project, hub):
    assert hub.run([], ["fail", "pending"], ["pass", "fail"], ["pass", "skipping"]) == 0
    assert hub.path_taken() == (
        "ready:pass build:pass commit:pass open:pass ci:fail "
        "mend:done check:pass commit:pass open:pass ci:pass"
    )
    assert "the log of job 71: expected 2" in (project.root.parent / "brief-mend").read_text()
    [pull] = hub["pulls"]
    assert (pull["base"], pull["title"], pull["body"]) == ("main", TASK.split("\n")[0], TASK)
    branch = pull["head"]
    assert hub["checked"][-1] == hub.git("rev-parse", branch)
    assert hub.git("ls-tree", "--name-only", branch) == "export"  # no by-product, and no `owned`
    assert hub.git("show", f"{branch}:export") == "mended"
    assert hub.git("rev-parse", "main") == project.git("rev-parse", "main")
    assert project.git("status", "--porcelain") == ""


def test_a_cancelled_check_is_not_taken_for_a_pass(project, hub):
    assert hub.run(["pass", "cancel"], ["pass", "pass"]) == 3
    assert "A check was cancelled" in project.history()["dispatches"][-2]["content"]
    project.ok("answer", "--task", 1, "ci")
    assert (hub.go_on(), len(hub["pulls"])) == (0, 1)


def test_without_a_login_no_agent_starts(project, hub):
    assert (hub.run(logged_out=True), hub.path_taken()) == (1, "ready:fail")
    assert "gh auth login" in project.dispatch(1)["content"]


def test_what_a_git_hook_refuses_goes_to_an_agent_and_is_not_pushed(project, hub):
    hook = "#!/bin/sh\ngrep -q mended export || { echo Not tidy enough; exit 1; }"
    project.write(".git/hooks/pre-commit", hook).chmod(0o755)
    assert hub.run(["pass"]) == 0
    assert "commit:fail mend:done" in hub.path_taken()
    assert "Not tidy enough" in (project.root.parent / "brief-mend").read_text()
    assert hub.git("rev-list", "--count", f"main..{hub['pulls'][0]['head']}") == "1"


def test_a_commit_node_never_commits_in_a_persons_checkout(project):
    project.start("nodes: {keep: {commit: true, edges: {pass: complete}}}")
    project.ok("resume", 1, "--dir", project.root)
    project.write("mine", "")
    assert project.call("run").status == 1
    assert project.git("status", "--porcelain") == "?? mine"


def test_a_hook_that_hangs_is_ended_with_the_commit_node(project):
    pid = project.root.parent / "pid"
    project.write(".git/hooks/pre-commit", f"#!/bin/sh\necho $$ > {pid}; exec sleep 999").chmod(
        0o755
    )
    nodes = "a: {run: touch new, edges: {pass: b}}, b: {commit: true, edges: {pass: complete}}"
    project.start(f"nodes: {{{nodes}}}")
    running = project.spawn("run")
    hook = pid_in(pid)
    project.ok("cancel", 1)
    finish(running)
    assert not is_running(hook)


def test_a_child_in_its_parents_worktree_is_told_the_branch_and_base(project):
    inner = "nodes: {a: {run: echo $OS_SDLC_BRANCH on $OS_SDLC_BASE, edges: {pass: complete}}}"
    project.write(".os-sdlc/maps/inner.yaml", inner)
    project.start("nodes: {a: {map: inner, edges: {pass: complete}}}", "--worktree")
    assert project.call("run").status == 0
    said = project.history(2)["dispatches"][0]["content"]
    assert f"{project.history(1)['branch']} on main" in said
