"""The commands with which a person steers a task."""

from collections.abc import Sequence
from typing import Any

from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import report
from os_sdlc.client import Client
from os_sdlc.model.phrases import ids_in_words, outcome_line


@command(
    argument("[ID]", "dispatch_id", required=False, completes="questions"),
    argument("VERDICT", "verdict", required=False, completes="verdicts"),
    option(
        "--task",
        "IMPL",
        "Name the task, in place of its question's ID.",
        convert=parameters.an_id,
        completes="asking",
    ),
    option("--note", "TEXT", "For the next agent's brief.", default=""),
    examples=("answer 9 implement --note 'Use the csv module.'", "answer --task 3 approve"),
)
def answer(client: Client, as_json: bool, **typed: Any) -> None:
    """Answer a question that the map puts to a person."""
    reply = client.answer(**typed)
    unchanged = (
        "" if reply["accepted"] else "This changed nothing: the question had ended already.\n"
    )
    news = f"{outcome_line(reply)} {wording.where_it_stands(reply)}"
    advice = f"\n\n{reply['advice']}" if reply["advice"] else ""
    report(as_json, reply, unchanged + news + wording.how_to_go_on(client, reply) + advice)


@command(
    parameters.TASK,
    argument("TEXT", "text"),
    examples=("tell 3 'Use the csv module, not pandas.'",),
)
def tell(client: Client, task_id: int, text: str, as_json: bool) -> None:
    """Give a note to a task's agents, while they work."""
    told = client.tell(task_id, text)
    lines = [f"The note will be in every later brief of task {task_id}."]
    lines += [
        f"The agent of dispatch {id} gets it when a tool call of its own next ends."
        for id in told["running"]
    ]
    report(as_json, told, "\n".join(filter(None, [*lines, told["advice"]])))


@command(parameters.tasks(), examples=("pause 3", "pause"))
def pause(client: Client, ids: Sequence[int], as_json: bool) -> None:
    """Hand out no more work. What is running goes on.

    With no IMPL, it holds the whole ledger, new tasks too.
    """
    reply = client.pause(*ids)
    tasks = reply["implementations"]
    lines = [
        f"Task {each['implementation_id']} is paused."
        if each["paused"]
        else wording.where_it_stands(each)
        for each in tasks
    ] or ["The whole ledger is paused, new tasks too."]
    if running := reply["running"]:
        lines.append(f"What is handed out goes on: dispatch {ids_in_words(running)}.")
    paused = [each["implementation_id"] for each in tasks if each["paused"]]
    if paused or not ids:
        lines.append(f"To go on: {client.command('unpause', *paused)}")
    report(as_json, reply, "\n".join(lines))


@command(parameters.tasks(), examples=("unpause 3", "unpause"))
def unpause(client: Client, ids: Sequence[int], as_json: bool) -> None:
    """Let work be handed out again.

    With no IMPL, it lifts every pause.
    """
    reply = client.unpause(*ids)
    tasks = reply["implementations"]
    if reply["ledger_paused"]:
        lift = client.command("unpause")
        news = f"Nothing is handed out yet: the whole ledger is paused. To lift that: {lift}"
    elif tasks:
        news = "\n".join(map(wording.where_it_stands, tasks)) + wording.how_to_go_on(client, *tasks)
    else:
        news = "Every pause is lifted." if reply["changed"] else "Nothing was paused."
    report(as_json, reply, news)


@command(
    parameters.dispatch("dispatches"),
    argument("MINUTES", "minutes", convert=parameters.number),
    examples=("extend 7 30",),
)
def extend(client: Client, dispatch_id: int, minutes: float, as_json: bool) -> None:
    """Move a running dispatch's deadline later by MINUTES."""
    reply = client.extend(dispatch_id, minutes)
    report(as_json, reply, f"Dispatch {dispatch_id} now has until {reply['deadline_at']}.")


@command(parameters.TASK, examples=("cancel 3",))
def cancel(client: Client, task_id: int, as_json: bool) -> None:
    """Stop a task. Its files stay as they are."""
    reply = client.cancel(task_id)
    unchanged = "" if reply["changed"] else "This changed nothing: it had finished already.\n"
    report(as_json, reply, unchanged + reply["instruction"])


@command(
    parameters.tasks("IMPL..."),
    option(
        "--at",
        "NODE",
        "Enter this node. It can reopen a task that is complete and has not landed.",
        completes="nodes",
    ),
    option("--note", "TEXT", "For the next agent's brief.", default=""),
    option(
        "--accept", "ID", "Route on this failed dispatch's late handoff.", convert=parameters.an_id
    ),
    flag("--no-wait", "Stop waiting for its predecessors."),
    option("--map", "M", "Freeze this map afresh, and keep the handoffs.", completes="maps"),
    parameters.SET,
    option("--dir", "D", "Move the work there, on this machine.", completes="files"),
    examples=(
        "resume 3 4",
        "resume 3 --at implement --note 'Use the csv module.'",
        "resume 3 --accept 7",
    ),
)
def resume(
    client: Client, ids: Sequence[int], vars: Sequence[tuple[str, str]], as_json: bool, **flags: Any
) -> None:
    """Go on after a failure or an agent's question: by default, at that node."""
    reply = client.resume(*ids, vars=dict(vars), **flags)
    resumed = reply["implementations"]
    news = "\n".join(map(wording.where_it_stands, resumed))
    report(as_json, reply, news + wording.how_to_go_on(client, *resumed))
