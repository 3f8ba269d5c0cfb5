"""One whole command for each choice, so that nobody has to fill in a blank."""

from collections.abc import Sequence

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.ledger.location import Location
from os_sdlc.model import ERROR, Dispatch, Implementation, ImplementationState, Node
from os_sdlc.model.phrases import implementations_in_words
from os_sdlc.text import one_line, quoted

if TYPE_CHECKING:
    from os_sdlc.ledger.dependencies import Predecessor

_LIST_CHARACTERS = 2_500


def answer_commands(location: Location, question: Dispatch, node: Node) -> list[str]:
    return [location.command("answer", question.id, verdict) for verdict in node.verdicts]


def if_stranded(
    location: Location, task: Implementation, awaited: "Sequence[Predecessor]"
) -> tuple[str, list[str]] | None:
    """The question and the choices for a task that waits for one that won't complete by itself.

    A child has none: its parent answers for the sibling that it waits for.
    """
    ended = [each for each in awaited if each.state != ImplementationState.ACTIVE]
    if not ended or task.parent_id:
        return None
    ids, states = [each.id for each in ended], {each.state for each in ended}
    them, were = ("them", "were") if len(ids) > 1 else ("that", "was")
    endings = {"failed": "failed", "cancelled": f"{were} cancelled"}
    how = " or ".join(words for state, words in endings.items() if state in states)
    question = (
        f"It waits for {implementations_in_words(ids)}, which {how}. "
        f"Resume {them}, or stop waiting?"
    )
    command = location.command
    return question, [command("resume", *ids), command("resume", task.id, "--no-wait")]


def stop_commands(location: Location, dispatch: Dispatch, node: Node) -> list[str]:
    """Each reads the handoff from stdin."""
    return [
        location.command("subagent-stop", dispatch.id, "--verdict", verdict)
        for verdict in (*node.verdicts, ERROR)
    ]


def offer(advice: str, commands: Sequence[str]) -> str:
    """A remedy, with each command on a line of its own."""
    return "\n    ".join([f"{advice}:", *commands])


def handoff_file(location: Location, dispatch: Dispatch) -> str:
    """Where an agent may write its handoff, as it must be typed in a shell."""
    return quoted(f"{location.folder}/handoffs/{dispatch.id}.md")


def how_to_settle(location: Location, dispatch: Dispatch, node: Node, *, full: bool = False) -> str:
    """The three ways to settle, as the brief and the reminder give them."""
    commands = stop_commands(location, dispatch, node)
    file = handoff_file(location, dispatch)
    # This word ends the here-document, and the shell runs whatever follows it. Handoffs quote
    # briefs, so each dispatch has its own word, and we never print it alone on a line.
    end = f"END_{dispatch.id}_{dispatch.created_at:%f}"
    lines = [f"`verdict: {one_line(verdict, 200)}`" for verdict in (*node.verdicts, ERROR)]

    def listed(choices: Sequence[str], separator: str = "\n") -> str:
        text = separator.join(choices)
        if full or len(text) <= _LIST_CHARACTERS:
            return text
        kept = _LIST_CHARACTERS // (max(map(len, choices)) + len(separator))
        whole = location.command("brief", dispatch.id, "--full")
        note = f"[{len(choices) - kept} more are left out. `{whole}` has all.]"
        return separator.join([*choices[:kept], note])

    return f"""\
Run the one command for your verdict. Write your handoff on the lines below it, and close the \
here-document with a line that holds only {end}.

{listed([f"{command} <<'{end}'" for command in commands])}

If the handoff is over 8,000 characters or holds JSON, write it to {file} and run one of these:

{listed([f"{command} --file {file}" for command in commands])}

If you can't run a command, end your final message with the handoff and one of these lines: \
{listed(lines, ", ")}."""
