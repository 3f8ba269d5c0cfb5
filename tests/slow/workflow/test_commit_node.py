"""The `commit` node, and what a script is told of its branch."""

from tests.support.programs import is_running, pid_in
from tests.support.project import finish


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


def test_what_a_hook_refuses_is_the_nodes_fail(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\necho Not tidy enough; exit 1").chmod(0o755)
    nodes = "a: {run: touch new, edges: {pass: b}}, b: {commit: true, edges: {pass: complete}}"
    project.start(f"nodes: {{{nodes}}}")
    assert project.call("run").status == 1
    refused = project.history()["dispatches"][-1]
    assert (refused["verdict"], refused["content"]) == ("fail", "Not tidy enough")


def test_a_child_in_its_parents_worktree_is_told_the_branch_and_base(project):
    inner = "nodes: {a: {run: echo $OS_SDLC_BRANCH on $OS_SDLC_BASE, edges: {pass: complete}}}"
    project.write(".os-sdlc/maps/inner.yaml", inner)
    project.start("nodes: {a: {map: inner, edges: {pass: complete}}}", "--worktree")
    assert project.call("run").status == 0
    said = project.history(2)["dispatches"][0]["content"]
    assert f"{project.history(1)['branch']} on main" in said
