"""What briefs say of parents, children and the list of tasks."""

from os_sdlc.backlog.read import tasks_in
from os_sdlc.workflow.briefs.brief import BUDGET
from tests.support.families import CHILD, ONE_CHILD, SPLITTING, play, split, start_parent


def brief_of(project, id, *flags):
    step = next(each for each in project.steps(id) if each["implementation_id"] == id)
    return project.ok("brief", step["dispatch_id"], *flags)["brief"]


def test_only_the_source_is_told_of_the_block_and_the_example_is_valid(project):
    start_parent(project)
    assert len(tasks_in(brief_of(project, 1))) == 2
    split(project)
    assert "## The list of tasks" not in brief_of(project, 1)


def test_a_child_gets_its_own_job_and_then_its_parents_task_handoffs_and_notes(
    project, each_database
):
    project.write("../leaf.yaml", CHILD)
    start_parent(project, child="nodes: {all: {map: leaf.yaml, edges: {pass: complete}}}")
    project.ok("tell", 1, "Use tabs.")
    split(project, "Write the header")
    project.ok("cancel", 1), project.ok("resume", 1, "--note", "Mind the quotes.")
    project.steps(1)
    own, _, above = brief_of(project, 3).partition("## The larger task")
    assert "Write the header" in own
    assert "Add CSV export" not in own
    for said in ("Your job is only", "Add CSV export", "The plan.", "Use tabs", "Mind the quotes"):
        assert above.count(said) == 1
    play(project, 3, content="The header is in.")
    assert "The header is in." in brief_of(project, 1)


def test_a_lone_child_and_its_parent_get_each_others_handoffs_and_the_task_once(project):
    child = "nodes: {a: {edges: {done: b}}, b: {edges: {done: complete}}}"
    start_parent(project, ONE_CHILD, child=child), project.steps()
    play(project, 2, content="From a."), play(project, 2, content="From b.")
    brief = brief_of(project, 1)
    assert ("From a." in brief, "From b." in brief) == (True, True)
    play(project, 1, "again", "Too slow."), project.steps()
    brief = brief_of(project, 3)
    assert ("Too slow." in brief, "Your job is only" in brief) == (True, False)


def test_briefs_keep_to_their_budget_with_200_children(project):
    start_parent(project, SPLITTING.replace("fail: failed", "fail: review"))
    keys = ", ".join(f"k{n}" for n in range(199))
    tasks = [f"{{key: k{n}, task: Part {n} {'x' * 2000}}}" for n in range(199)]
    split(project, *tasks, f"{{task: Last part, after: [{keys}]}}")
    project.steps(1)
    project.sql(
        "UPDATE dispatches SET state = 'complete', verdict = 'done', settled_at = created_at, "
        "settled_by = 'agent', activity = NULL, content = :said WHERE node = 'work'",
        said="y" * 3000,
    )
    project.sql(
        "UPDATE implementations SET state = 'complete', finished_at = created_at "
        "WHERE id BETWEEN 2 AND 200"
    )
    assert len(brief_of(project, 201)) <= BUDGET
    play(project, 201, "stuck", "No way.")
    brief = brief_of(project, 1)
    assert len(brief) <= BUDGET
    assert "No way." in brief
    assert brief_of(project, 1, "--full").count("y" * 3000) == 199
