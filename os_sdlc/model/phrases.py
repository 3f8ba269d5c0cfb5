"""Steps and endings in words, for the rules and the front ends alike."""

from collections.abc import Iterable

from os_sdlc.model.steps import EndedDispatch, Step, Why
from os_sdlc.text import one_line


def describe(steps: Iterable[Step]) -> str:
    blocks = []
    for step in steps:
        heading = f"Implementation {step['implementation_id']}"
        if step["node"]:
            heading += f", dispatch {step['dispatch_id']} ({one_line(step['node'])})"
        lines = [f"{heading}: {step['action']}", step["instruction"], step["prompt"]]
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join(blocks)


def outcome_line(ended: EndedDispatch) -> str:
    """Always one line, so that a name or a detail can't pass for the text around it."""
    subject = f"Dispatch {ended['dispatch_id']} ({one_line(ended['node'])})"
    detail = one_line(ended["detail"] or "", 1000)
    if ended["reason"]:
        return f"{subject} failed with {ended['reason']}: {detail.rstrip('.')}."
    verdict = one_line(ended["verdict"] or "")
    return f"{subject} ended with the verdict {verdict}{detail and f' ({detail})'}."


def with_excerpt(why: Why) -> str:
    said = f' It said: "{why["excerpt"]}"' if why["excerpt"] else ""
    return f"{why['summary']}{said}"


def why_in_words(deciding: Iterable[Why]) -> str:
    sentences = []
    for why in deciding:
        rest = "all of it" if why["excerpt"] else "what it said"
        sentences += [
            with_excerpt(why),
            why["handoff_command"] and f"`{why['handoff_command']}` prints {rest}.",
            why["log"] and f"Its log is `{why['log']}`.",
            why["stderr_log"] and f"Its stderr is in `{why['stderr_log']}`.",
        ]
    return " ".join(filter(None, sentences))
