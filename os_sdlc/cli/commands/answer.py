"""`os-sdlc answer`."""

from typing import Any

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, option
from os_sdlc.cli.output import report
from os_sdlc.model.phrases import outcome_line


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
