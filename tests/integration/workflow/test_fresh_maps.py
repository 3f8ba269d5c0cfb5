"""After `resume`, older dispatches may be of nodes that the map lacks or no longer reaches."""

from tests.integration.worktrees.test_preparing import WORK, run, tree
from tests.support.browser import serve

OLD = "nodes: {old: {edges: {done: gone}}, gone: {edges: {done: complete}}}"


def test_a_late_handoff_for_a_node_that_is_gone_is_kept(project):
    project.stop(project.begin(OLD))
    project.steps(1)
    path = project.write("new.yaml", "nodes: {new: {edges: {done: failed, ok: complete}}}")
    project.ok("resume", 1, "--map", path, "--at", "new")
    project.stop(2, content="Late.")
    assert project.dispatch(2)["late_content"] == "Late."
    project.stop(project.steps(1)[0]["dispatch_id"])
    assert project.error("resume", 1, "--accept", 2)["code"] == "cannot_accept"
    assert project.run("brief", 2).status == project.run("status").status == 0
    assert serve(project).get("/implementations/1").status == 200


def test_a_page_shows_the_nodes_that_a_preparation_leads_past(project):
    project.start(OLD, "--prepare", "true")
    project.ok("resume", 1, "--at", "gone")
    page = serve(project).get("/implementations/1")
    assert page.status == 200
    assert ">old<" in page.text


def test_prepare_is_told_the_branch_that_replaced_a_taken_one(project):
    project.start(WORK, "--prepare", "echo $OS_SDLC_BRANCH > told", task="a")
    project.git("branch", "os-sdlc/1-a")
    run(project)
    assert (tree(project) / "told").read_text().strip() == project.history()["branch"]
