"""`os-sdlc answer`."""

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, option
from os_sdlc.cli.output import report
from os_sdlc.model.phrases import outcome_line


@command(
    parameters.dispatch("questions"),
    argument("VERDICT", "verdict", completes="verdicts"),
    option("--note", "TEXT", "For the next agent's brief.", default=""),
    examples=("answer 9 implement --note 'Use the csv module.'",),
)
def answer(client: Client, dispatch_id: int, verdict: str, note: str, as_json: bool) -> None:
    """Answer a question that the map puts to a person."""
    reply = client.answer(dispatch_id, verdict, note=note)
    unchanged = (
        "" if reply["accepted"] else "This changed nothing: the question had ended already.\n"
    )
    news = f"{outcome_line(reply)} {wording.where_it_stands(reply)}"
    report(as_json, reply, unchanged + news + wording.how_to_go_on(client, reply))
