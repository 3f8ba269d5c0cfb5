"""Maps with children, and a way to play their steps."""

CHILD = "nodes: {work: {edges: {done: complete, stuck: failed}}}"
SPLITTING = """
    nodes:
      split: {prompt: Split it., edges: {done: build}}
      build: {map: child.yaml, each: split, edges: {pass: review, fail: failed}}
      review: {edges: {done: complete, again: split}}
"""
ONE_CHILD = """
    nodes:
      build: {map: child.yaml, edges: {pass: review, fail: mend}}
      review: {edges: {done: complete, again: build, stuck: failed}}
      mend: {edges: {done: build}}
"""


def listing(*tasks):
    return "The plan.\n\n```tasks\n" + ("\n".join(f"- {each}" for each in tasks) or "[]") + "\n```"


def start_parent(project, map=SPLITTING, *arguments, child=CHILD):
    project.write("../child.yaml", child)
    return project.start(map, *arguments)


def split(project, *tasks, id=1):
    return play(project, id, content=listing(*tasks))


def play(project, id, verdict="done", content="Did it."):
    """Settle the agent's step that this task is at."""
    step = next(each for each in project.steps(id) if each["implementation_id"] == id)
    return project.stop(step["dispatch_id"], verdict, content)


def actions(project, *arguments):
    return {step["implementation_id"]: step["action"] for step in project.steps(*arguments)}


def states(project):
    project.ok("status")
    return [state for (state,) in project.sql("SELECT state FROM implementations ORDER BY id")]
