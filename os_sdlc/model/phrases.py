"""Steps and endings in words, for the rules and the front ends alike."""

import re
from collections.abc import Iterable, Mapping, Sequence

from os_sdlc.model import Action
from os_sdlc.model.replies import Diffstat, EndedDispatch, Step, Why
from os_sdlc.text import one_line

MOST_WAITING = 10  # how many waiting tasks a view shows, before it only counts them
SHORT_COMMIT = 12
_MOST_IDS = 10
_IDLE: dict[str, str] = {Action.AWAIT_DEPENDENCIES: "waiting for others", Action.PAUSED: "paused"}

YOUR_ANSWER = "YOUR ANSWER"  # in a command, it stands for what the person is to type there
WAITS_FOR_REVIEW = "Its pull request waits for a review, or for its merge."
WITHOUT_THE_LEDGER = (
    "end your final message with your handoff and the `verdict:` line that the brief gives"
)


def describe(steps: Sequence[Step]) -> str:
    blocks = []
    several_repositories = len({step["repository"] for step in steps} - {None}) > 1
    idle: dict[str, list[Step]] = {action: [] for action in _IDLE}
    others: list[Step] = []
    for step in steps:
        idle.get(step["action"], others).append(step)
    idle[Action.AWAIT_DEPENDENCIES].sort(key=lambda step: "question" not in step)
    for step in others + [step for group in idle.values() for step in group[:MOST_WAITING]]:
        heading = f"Task {step['implementation_id']}"
        if several_repositories and step["repository"]:
            heading += f" in {one_line(step['repository'])}"
        if step["node"]:
            heading += f", dispatch {step['dispatch_id']} ({one_line(step['node'])})"
        lines = [f"{heading}: {step['action']}", step["instruction"], step["prompt"]]
        blocks.append("\n".join(filter(None, lines)))
    for action, group in idle.items():
        if more := [step["implementation_id"] for step in group[MOST_WAITING:]]:
            blocks.append(f"Also {_IDLE[action]}: {tasks_in_words(more)}.")
    return "\n\n".join(blocks)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[object], total: int) -> str:
    """`a`, `a and b`, or `a, b and 7 more`."""
    *first, last = [*words, f"{total - len(words):,} more"] if total > len(words) else words
    return f"{', '.join(map(str, first))} and {last}" if first else str(last)


def ids_in_words(ids: Sequence[int]) -> str:
    return listed(ids[:_MOST_IDS], len(ids))


def tasks_in_words(ids: Sequence[int]) -> str:
    return f"task{'s' if len(ids) > 1 else ''} {ids_in_words(ids)}"


def children_in_words(by_state: Mapping[str, int]) -> str:
    """`3 of 8 children complete, 1 failed`."""
    total = sum(by_state.values())
    if total == 1:
        [state] = by_state
        return f"its child {'has' if state == 'failed' else 'is'} {state}"
    short = (f"{by_state[state]} {state}" for state in ("failed", "cancelled") if state in by_state)
    return ", ".join([f"{by_state.get('complete', 0)} of {total} children complete", *short])


def size_of(diffstat: Diffstat) -> str:
    files = counted(diffstat["files_changed"], "file")
    return f"{files} (+{diffstat['added']:,} -{diffstat['removed']:,})"


def change_in_words(diffstat: Diffstat) -> str:
    if not diffstat["files"]:
        return "It changes no file."
    paths = [one_line(each["path"], 80) for each in diffstat["files"]]
    return f"It changes {size_of(diffstat)}: {listed(paths, diffstat['files_changed'])}."


def not_landed_in_words(reason: str) -> str:
    result, _, why = one_line(reason, 1000).partition(": ")
    return f"It did not land ({result}): {why.rstrip('.')}."


def landing_in_words(base: str | None, commit: str | None, was_reverted: bool = False) -> str:
    """For a task whose landing is over. It has no commit if it changed nothing."""
    if not commit:
        return "It had nothing to land."
    since = ", and was reverted" if was_reverted else ""
    return f"It landed on {base or 'its base'} as {commit[:SHORT_COMMIT]}{since}."


def failure_in_words(reason: str | None, cause: str | None) -> str:
    """The cause comes first: it says what a person can do about it."""
    return f"{cause} ({reason})" if cause else str(reason)


def outcome_line(ended: EndedDispatch) -> str:
    """Always one line, so that a name or a detail can't pass for the text around it."""
    subject = f"Dispatch {ended['dispatch_id']} ({one_line(ended['node'])})"
    detail = one_line(ended["detail"] or "", 1000)
    if ended["reason"]:
        how = failure_in_words(ended["reason"], ended["cause"])
        return f"{subject} failed with {how}: {detail.rstrip('.')}."
    if not ended["verdict"]:
        return f"{subject} has not ended."
    verdict = one_line(ended["verdict"])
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


def without_logs(detail: str) -> str:
    """A flake's sentence names its logs, which are long, and are only on this machine."""
    return re.sub(r" \(/.*?\.log\)", "", detail.partition("\n")[0])


def concern_in_a_line(kind: str, detail: str, paths: Sequence[str]) -> str:
    named = ", ".join(one_line(each, 100) for each in paths[:5])
    more = f" and {len(paths) - 5} more" if paths[5:] else ""
    sentence = one_line(detail.partition("\n")[0], 1000)
    return f"{kind}: {sentence} ({named}{more})" if paths else f"{kind}: {sentence}"
