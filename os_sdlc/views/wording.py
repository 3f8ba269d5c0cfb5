"""The words for the read model's fields, shared by the terminal and the web page."""

import os
from collections.abc import Iterable
from datetime import datetime

from os_sdlc.model import (
    FAIL,
    PASS,
    QUESTION,
    Activity,
    Branch,
    EventKind,
    LandingState,
    QueueStage,
    Reason,
    Source,
    State,
    TaskState,
    Worker,
)
from os_sdlc.model.phrases import (
    SHORT_COMMIT,
    children_in_words,
    concern_in_a_line,
    failure_in_words,
    ids_in_words,
    landing_in_words,
    listed,
    not_landed_in_words,
    tasks_in_words,
)
from os_sdlc.model.phrases import counted as counted
from os_sdlc.model.replies import Concern, LogPaths
from os_sdlc.model.rows import (
    DispatchRow,
    DispatchStatus,
    EventRow,
    Failure,
    History,
    Overview,
    QueueRow,
    RedBaseRow,
    Row,
    Spending,
)
from os_sdlc.text import duration, one_line
from os_sdlc.workflow.kinds import kind_if_known

RED_BASE_REMEDY = (
    "If the check needs something installed, set `prepare`: a clean checkout has only what git "
    "tracks. Otherwise, mend the base."
)
STOPPED_BY_ITS_BASE = "Its base stopped it: see above."

_ACTIVITIES: dict[str | None, str] = {
    Activity.NOT_STARTED: "not started",
    Activity.QUEUED: "queued for a slot",
    Activity.NEEDS_RESPONSE: "needs response",
}


def repository_names(rows: Iterable[Overview], here: str) -> dict[str | None, str]:
    """A short name for each row's repository; none if every row is of the one `here`."""
    paths = {row["repository"] for row in rows if row["repository"]}
    if paths <= {here}:
        return {}
    names = [os.path.basename(path) for path in paths]
    pairs = zip(paths, names, strict=True)
    return {path: name if names.count(name) == 1 else path for path, name in pairs}


def labels(row: Overview, repositories: dict[str | None, str], nested: bool = False) -> list[str]:
    """What tells a task from the others, besides its text. `nested` is under its parent."""
    repository = not nested and repositories.get(row["repository"])
    found = (
        not nested and row["parent_id"] and f"part of {row['parent_id']}",
        repository and f"in {one_line(repository, 200)}",
        row["key"] and f"key {one_line(row['key'], 60)}",
        row["priority"] and f"priority {row['priority']}",
    )
    return [str(each) for each in found if each]


def facts(row: Overview, here: str) -> list[str]:
    """The same for a task that is shown alone, where there is room for more."""
    repository = row["repository"] not in (None, here) and f"repository {row['repository']}"
    base = row["base"] and f"base {row['base']}"
    return [str(each) for each in (repository, base, *labels(row, {})) if each]


def state_word(row: Overview) -> str:
    """The task's state, or a word that says more."""
    if row["paused"]:
        return "paused"
    if row["waits_for"]:
        return "waiting"
    if row["landing"] == LandingState.REVERTED:
        return "reverted"
    has_landed = row["landing"] == LandingState.LANDED
    is_complete = row["implementation_state"] == TaskState.COMPLETE
    return "landed" if has_landed and is_complete else row["implementation_state"]


def outcome(row: Overview) -> str:
    """What has come of a task so far, as a short sentence."""
    state, failure = row["implementation_state"], row["last_failure"]
    if row["question"]:
        return "It needs you"
    if row["not_landed"]:
        return "It did not land"
    if row["landing"] == LandingState.REVERTED:
        return "It landed, and was reverted"
    if state == TaskState.FAILED:
        decided = failure and failure["dispatch_id"] in [why["dispatch_id"] for why in row["why"]]
        if not (failure and decided):
            return "It failed"
        cause = str(failure["cause"] or failure["reason"]).replace("_", " ")
        return f"It failed at {one_line(failure['node'], 60)}: {cause}"
    if state != TaskState.ACTIVE:
        ends = {"landed": "It has landed", "cancelled": "It was cancelled"}
        is_ready = row["landing"] == LandingState.READY
        return "It is ready to land" if is_ready else ends.get(state_word(row), "It is complete")
    if row["paused"] or row["waits_for"]:
        return f"It is {state_word(row)}"
    return f"It is at {one_line(row['current_node'] or '', 60)}"


def kept_words(event: EventRow, dispatch: DispatchStatus) -> str:
    """What to call content that was kept, and settled nothing."""
    if event["verdict"]:
        return f"Late handoff ({one_line(event['verdict'], 30)})"
    by_itself = event["source"] == Source.AGENT and dispatch["reason"]
    return "Late handoff" if by_itself else "Last words"


def waiting_words(row: Overview) -> str:
    return f"waits for {ids_in_words(row['waits_for'])}"


def children_words(row: Overview) -> str:
    return children_in_words(row["children_by_state"]) if row["children_by_state"] else ""


def child_words(child: Row) -> str:
    """Where a child stands, for its parent's list; empty if its state says it all."""
    if child["question"]:
        return f"needs you: {one_line(child['question'])}"
    if child["waits_for"]:
        return waiting_words(child)
    if child["current_node"]:
        return f"at {one_line(child['current_node'])}"
    has_failed = child["implementation_state"] == TaskState.FAILED
    return " ".join(why["summary"] for why in child["why"]) if has_failed else ""


def family_cost_words(history: History) -> str:
    """Empty unless it has children that reported a cost."""
    if (theirs := history["children_cost_usd"]) is None:
        return ""
    total = theirs + (history["cost_usd"] or 0)
    return f"{dollars(total)} in all, of which its children {dollars(theirs)}"


def wait_words(dispatch: DispatchStatus) -> str:
    command = dispatch["wait_command"]
    return f"waits on: {one_line(command, 200)}" if command else ""


def landing_words(row: Overview) -> str:
    """Where its work landed, or could; empty if there is nothing to say of that."""
    base = row["base"] and str(Branch(row["base"], row["remote"]))
    if row["pull_request"]:
        merged = f", as {commit[:SHORT_COMMIT]}" if (commit := row["landed_commit"]) else ""
        return f"Its pull request is {row['pull_request_state']}{merged}: {row['pull_request']}"
    if row["landing"] != LandingState.READY:
        was_reverted = row["landing"] == LandingState.REVERTED
        words = landing_in_words(base, row["landed_commit"], was_reverted)
        return words if row["landing"] else ""
    if row["not_landed"]:
        return not_landed_in_words(row["not_landed"])
    if not row["base"]:
        return "It has no base branch, so `land` needs --base."
    lacks_a_check = len(row["commands"]) == 1  # only `diff`
    if any(each["held"] for each in row["concerns"]):
        return f"It can land on {base} once you approve its concerns."
    how = ", once `land` is given a --check" if lacks_a_check else ""
    return f"It is ready to land on {base}{how}."


def concern_words(concern: Concern) -> str:
    kind = f"{concern['kind']} (needs you)" if concern["held"] else concern["kind"]
    return concern_in_a_line(kind, concern["detail"], concern["paths"])


def failing_lines(concern: Concern) -> list[str]:
    return concern["detail"].splitlines()[1:]


def base_words(row: QueueRow | RedBaseRow, here: str) -> str:
    elsewhere = "" if row["repository"] in (None, here) else f" in {row['repository']}"
    return one_line(row["base"] + elsewhere, 300)


def stage_words(row: QueueRow) -> str:
    if row["stage"] == QueueStage.RESOLVING:
        paths = [one_line(each, 60) for each in row["conflicts"]]
        return f"resolving {listed(paths[:2], len(paths)) if paths else 'a conflict'}"
    words = "being checked" if row["stage"] == QueueStage.CHECKING else "waiting"
    if row["held_back_by"]:
        words = f"waits for the conflict of {row['held_back_by']}"
    return f"its revert: {words}" if row["is_revert"] else words


def red_base_words(red: RedBaseRow, here: str) -> str:
    base, commit = base_words(red, here), (red["commit"] or "")[:SHORT_COMMIT]
    if red["is_red"]:
        return f"{base} is red: it fails the check by itself, at {commit}."
    if red["has_moved"]:
        return f"{base} failed the check by itself at {commit}, and has moved since."
    return f"{base} failed the check by itself earlier, and may have been mended since."


def stopped_words(red: RedBaseRow) -> str:
    when = "Once it is mended, go on" if red["is_red"] else "Try again"
    return f"That stopped {tasks_in_words(red['stopped'])}. {when} with:"


def place_words(row: Overview) -> str:
    if row["directory_planned"]:
        return "its worktree has not been made"
    return f"in {row['directory']}" + (f", on the branch {row['branch']}" if row["branch"] else "")


def state_words(dispatch: DispatchStatus, now: datetime) -> str:
    if dispatch["state"] == State.FAILED:
        return f"FAILED {dispatch['cause'] or dispatch['reason']}"
    if dispatch["resumes_at"]:
        return f"usage limit, resumes in {duration(seconds_until(dispatch['resumes_at'], now))}"
    if dispatch["state"] == State.COMPLETE:
        return f"complete: {dispatch['verdict']}"
    if dispatch["worker"] == Worker.CHILDREN:
        return "waits for its children"
    if dispatch["wait_command"]:
        if dispatch["activity"] != Activity.WORKING or not dispatch["last_heard_at"]:
            return "waiting, nobody is looking"
        return f"waiting, looked {duration(-seconds_until(dispatch['last_heard_at'], now))} ago"
    if activity := _ACTIVITIES.get(dispatch["activity"]):
        return f"running, {activity}"
    if dispatch["last_heard_at"]:
        return f"running, heard {duration(-seconds_until(dispatch['last_heard_at'], now))} ago"
    return dispatch["state"]


def tone(dispatch: DispatchStatus) -> str:
    """The name of the colour in which a dispatch is shown."""
    if dispatch["activity"] == Activity.NEEDS_RESPONSE or dispatch["verdict"] == QUESTION:
        return "asking"
    if dispatch["activity"] in (Activity.NOT_STARTED, Activity.QUEUED):
        return "waiting"
    if dispatch["reason"] == Reason.CANCELLED:
        return "cancelled"
    return "rejected" if dispatch["verdict"] == FAIL else dispatch["state"]


def deadline_words(dispatch: DispatchStatus, now: datetime) -> str:
    clock_runs = dispatch["activity"] not in (None, Activity.QUEUED)
    if not (clock_runs and dispatch["deadline_at"]):
        return "-"
    left = seconds_until(dispatch["deadline_at"], now)
    return f"in {duration(left)}" if left > -1 else "passed"


def headline(task: str, width: int = 140) -> str:
    return one_line(task.lstrip().partition("\n")[0], width)


def failure_words(failure: Failure) -> str:
    how = failure_in_words(failure["reason"], failure["cause"])
    return f"{failure['node']} (dispatch {failure['dispatch_id']}), {how}"


def limit_words(dispatch: DispatchStatus) -> str:
    """Until when it waits for a usage limit, by this machine's clock; empty if it doesn't."""
    if not dispatch["resumes_at"]:
        return ""
    until = datetime.fromisoformat(dispatch["resumes_at"]).astimezone()
    return f"waits for a usage limit of {dispatch['host']}, until {until:%a %H:%M %Z}"


def fallback_words(dispatch: DispatchStatus) -> str:
    """Empty unless it went to a fallback."""
    held = dispatch["fallback_for"]
    return f"on {dispatch['host']}, since {held} was held" if held else ""


def event_words(event: EventRow) -> str:
    kind, verdict, detail = event["kind"], event["verdict"], event["detail"]
    words = kind.replace("_", " ")
    if kind == EventKind.SETTLED:
        return f"FAILED {detail}" if verdict == "error" else f"{verdict} {detail}".rstrip()
    if kind == EventKind.AWAITING:
        return f"waits for {detail}"
    if kind == EventKind.UNATTENDED:
        return f"nobody is looking, {detail}"
    if kind == EventKind.TOLD:
        return "note for its agents"
    if kind in (
        EventKind.LANDED,
        EventKind.NOT_LANDED,
        EventKind.REVERTED,
        EventKind.RESTORED,
        EventKind.APPROVED,
        EventKind.PULL_REQUEST,
    ):
        return f"{words}: {detail}"
    return " ".join(filter(None, (words, detail, verdict and f"({verdict})")))


def usage_words(usage: Spending) -> str:
    """The cost and tokens that were reported; empty if none were."""
    words = [] if usage["cost_usd"] is None else [dollars(usage["cost_usd"])]
    tokens = {"tokens in": usage["input_tokens"], "out": usage["output_tokens"]}
    words += [f"{rounded(count)} {label}" for label, count in tokens.items() if count is not None]
    return ", ".join(words)


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.{2 if amount < 1000 else 0}f}"


def rounded(count: int) -> str:
    """`950`, `12k` or `3.4M`."""
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.{1 if count < 10 * size else 0}f}{letter}"
    return str(count)


def seconds_until(moment: str, now: datetime) -> float:
    return (datetime.fromisoformat(moment) - now).total_seconds()


def pointers(dispatch: LogPaths) -> list[tuple[str, str]]:
    """Where to read more of a dispatch: labels, each with a command or a path to paste."""
    fields = {
        "handoff": "handoff_command",
        "log": "log",
        "stderr": "stderr_log",
        "session": "open_command",
    }
    return [(label, str(to)) for label, field in fields.items() if (to := dispatch.get(field))]


def says_most_at_the_end(dispatch: DispatchRow) -> bool:
    """A script's output does. A clean check's handoff begins with what has failed."""
    kind = kind_if_known(dispatch["kind"])
    is_a_clean_check = kind and (kind.checks_before_landing or kind.lands)
    leads_with_a_failure = is_a_clean_check and dispatch["verdict"] != PASS
    return dispatch["worker"] == Worker.COMMAND and not leads_with_a_failure
