"""The words of the report, shared by the terminal, Markdown and the web page.

An entry's `title`, `notes` and `commands` hold what users and agents wrote. The rest is all ours.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from os_sdlc.model import PASS, QUESTION, Action, LandingState, TaskState
from os_sdlc.model.phrases import (
    SHORT_COMMIT,
    counted,
    not_landed_in_words,
    size_of,
    tasks_in_words,
    with_excerpt,
    without_logs,
)
from os_sdlc.model.rows import FollowUpRow, RedBaseRow, Report, ReportRow
from os_sdlc.text import one_line
from os_sdlc.views import wording
from os_sdlc.views.board_rules import FAILED as FAILED
from os_sdlc.views.board_rules import NEEDS_YOU as NEEDS_YOU
from os_sdlc.views.board_rules import is_held, stopped_by_a_base

LANDED, COMPLETE, FOLLOW_UPS = "Landed", "Complete", "Follow-ups"
POINTERS = ("log: ", "stderr: ", "https://", "http://")  # a note that begins so must stay whole

_MOST_WHY = 2
_MOST_CONCERNS = 3
_FEW_FOLLOW_UPS = 10  # those from before the period are shown only up to this many in all
_MOST_WAITING = 3
_MOST_COMPLETE = 10  # of those for which there is nothing to type

Command = Callable[..., str]  # `Client.command`


class Entry(NamedTuple):
    id: int | None  # a task's; None for a red base and a follow-up
    title: str
    state: str  # a word or two, such as `held`
    facts: str  # its commit, size, review and cost
    notes: list[str]
    commands: list[str]
    label: str = ""  # what the commands are for, where that is not plain


class Section(NamedTuple):
    heading: str
    total: int
    entries: list[Entry]
    rest: str = ""  # of those that are only counted


def opening(report: Report, *, short: bool = False, ready: int = 0) -> str:
    """Such as `Since Thu 31 Dec 22:00: 3 need you, 8 landed. It cost $4.12.`

    `ready` is how many of `needs_you` are counted apart, as only ready to land.
    """
    waiting = len(report["needs_you"]) - ready
    counts = {
        "needs you" if waiting == 1 else "need you": waiting,
        "failed": len(report["failed"]),
        "ready to land": ready,
        "landed": len(report["landed"]),
        "active": len(report["active"]),
        **Counter(map(wording.state_word, report["finished"])),
    }
    news = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    since = datetime.fromisoformat(report["since"]).astimezone()
    period = "This run" if short else f"Since {since:%a} {since.day} {since:%b %H:%M}"
    cost = "" if report["cost_usd"] is None else f" It cost {wording.dollars(report['cost_usd'])}."
    return f"{period}: {news or 'nothing has happened'}.{cost}"


def sections(report: Report, command: Command, here: str, *, short: bool = False) -> list[Section]:
    """Those that are not empty. If it is to be `short`, what went well is only counted."""
    complete = [row for row in report["finished"] if row["work_location"]]
    rows = (*report["needs_you"], *report["failed"], *report["landed"], *complete)
    repositories = wording.repository_names(rows, here)
    at_a_base = stopped_by_a_base(report)

    def entries(rows: Sequence[ReportRow], entry: Callable[[ReportRow], Entry]) -> list[Entry]:
        return [_in_its_repository(entry(row), repositories.get(row["repository"])) for row in rows]

    def own(rows: Sequence[ReportRow]) -> list[ReportRow]:
        return [row for row in rows if row["implementation_id"] not in at_a_base]

    asking = [row for row in own(report["needs_you"]) if not row["waits_for"]]
    behind = [row for row in report["needs_you"] if row["waits_for"]]
    to_see = [red_base_entry(each, here) for each in report["red_bases"]]
    to_see += entries([*asking, *behind[:_MOST_WAITING]], needs_you_entry)
    more_behind = _also("waiting for a task that failed", behind[_MOST_WAITING:])
    landed = [row for row in report["landed"] if row["concerns"] or not short]
    calm = report["landed"][len(landed) :]
    follow_ups = [] if short else _follow_ups_to_show(report)
    counted_only = [row for row in complete if not row["next_commands"]][:-_MOST_COMPLETE]
    left_out = {row["implementation_id"] for row in counted_only}
    named = [row for row in complete if row["implementation_id"] not in left_out]
    failed = entries(own(report["failed"]), failed_entry)
    found = [
        Section(NEEDS_YOU, len(report["needs_you"]), to_see, more_behind),
        Section(FAILED, len(report["failed"]), failed),
        Section(
            LANDED,
            len(report["landed"]),
            entries(landed, landed_entry),
            _also("with no concern", calm),
        ),
        Section(
            COMPLETE,
            len(complete),
            _said_once(entries(named, complete_entry)),
            _also("and earlier", counted_only),
        ),
        Section(
            FOLLOW_UPS,
            len(report["follow_ups"]),
            list(map(follow_up_entry, follow_ups)),
            _more_follow_ups(report, len(follow_ups), command),
        ),
    ]
    return [each for each in found if each.entries or each.rest]


def _in_its_repository(entry: Entry, name: str | None) -> Entry:
    return entry._replace(title=f"(in {one_line(name, 200)}) {entry.title}") if name else entry


def _said_once(entries: Sequence[Entry]) -> list[Entry]:
    """Neighbours that share a checkout have the same note."""
    return [
        entry._replace(notes=[]) if after and after.notes == entry.notes else entry
        for entry, after in zip_longest(entries, entries[1:])
    ]


def _also(what: str, rows: Sequence[ReportRow]) -> str:
    ids = [row["implementation_id"] for row in rows]
    return f"{what.capitalize()}: {tasks_in_words(ids)}." if ids else ""


def closing(report: Report, command: Command) -> list[str]:
    """A line for each kind of task that no section shows."""
    groups: dict[str, list[ReportRow]] = {}
    for row in report["active"]:
        groups.setdefault(_activity(row), []).append(row)
    for row in (row for row in report["finished"] if not row["work_location"]):
        has_no_change = row["landing"] == LandingState.NOTHING
        what = "complete, with nothing to land" if has_no_change else wording.state_word(row)
        groups.setdefault(what, []).append(row)
    lines = [_also(what, rows) for what, rows in groups.items()]
    if report["ledger_paused"] or "paused" in groups:
        lines.append(f"To lift every pause: {command('unpause')}")
    return lines


def _activity(row: ReportRow) -> str:
    if row["paused"]:
        return "paused"
    if row["waits_for"]:
        return "waiting for others"
    if row["resumes_at"]:
        return "waiting for a usage limit"
    is_due = row["action"] in (Action.DISPATCH, Action.RUN_GATE)
    return "waiting for a run" if is_due else "at work"


def red_base_entry(red: RedBaseRow, here: str) -> Entry:
    notes = [
        red["is_red"] and red["gist"],
        red["log"] and f"log: {red['log']}",
        red["is_red"] and wording.RED_BASE_REMEDY,
        red["command"] and wording.stopped_words(red),
    ]
    commands = [red["command"]] if red["command"] else []
    title = wording.red_base_words(red, here)
    return Entry(None, title, "", "", [str(each) for each in notes if each], commands)


def needs_you_entry(row: ReportRow) -> Entry:
    notes = list(_concerns(row))
    if is_held(row):
        state = "held"
    elif row["not_landed"]:
        state = "did not land"
        notes.append(not_landed_in_words(row["not_landed"]))
    elif row["landing"] == LandingState.READY:
        if not any(each.startswith("os-sdlc land ") for each in row["next_commands"]):
            return complete_entry(row)._replace(state="complete")
        state = "ready to land"
    elif row["pull_request"] and not (row["verdicts"] or (row["why"] and row["current_node"])):
        state = "waits for its merge"
        notes.append(row["pull_request"])
    elif any(why["verdict"] == QUESTION and not why["excerpt"] for why in row["why"]):
        state = "asks"
        notes += [why["summary"] for why in row["why"] if why["reason"]][:_MOST_WHY]
        notes.append(one_line(row["question"] or "", 600))
        is_cut = notes[-1].endswith("…")
        more = [str(why["handoff_command"]) for why in row["why"] if why["verdict"] == QUESTION]
        return _entry(row, state, notes, [*(more if is_cut else ()), *row["next_commands"]])
    elif row["next_commands"] != row["commands"]:  # it is offered only the step that failed
        state = "stopped"
        notes += _why(row)
    else:
        state = "asks"
        notes += [*_why(row), one_line(row["question"] or "", 600)]
    return _entry(row, state, notes, row["next_commands"])


def failed_entry(row: ReportRow) -> Entry:
    if not (row["awaits_resume"] or row["parent_id"]):
        return _entry(row, "given up", [], [])
    return _entry(row, "", [*_concerns(row), *_why(row)], row["next_commands"])


def complete_entry(row: ReportRow) -> Entry:
    """For work that `land` can't take from where it is."""
    where = [row["work_location"]["summary"]] if row["work_location"] else []
    return _entry(row, "", [*_concerns(row), *where], row["next_commands"])


def landed_entry(row: ReportRow) -> Entry:
    notes = [*_concerns(row), *filter(None, [row["pull_request"]])]
    commands = [row["revert_command"]] if row["revert_command"] else []
    return _entry(row, "", notes, commands)._replace(label="undo")


def follow_up_entry(follow_up: FollowUpRow) -> Entry:
    facts = f"from task {follow_up['implementation_id']}"
    return Entry(None, one_line(follow_up["task"], 600), "", facts, [], [follow_up["command"]])


def _entry(row: ReportRow, state: str, notes: list[str], commands: list[str]) -> Entry:
    title = wording.headline(row["task"])
    return Entry(row["implementation_id"], title, state, facts_of(row), notes, commands)


def facts_of(row: ReportRow) -> str:
    """Such as `1a2b3c4d5e6f, 2 files (+10 -2), passed review, $0.31`."""
    is_done = row["landed_commit"] or row["implementation_state"] == TaskState.COMPLETE
    facts = (
        row["parent_id"] and f"part of {row['parent_id']}",
        row["landed_commit"] and row["landed_commit"][:SHORT_COMMIT],
        row["diffstat"] and row["diffstat"]["files_changed"] and size_of(row["diffstat"]),
        is_done and review_words(row),
        row["cost_usd"] is not None and wording.dollars(row["cost_usd"]),
    )
    return ", ".join(str(each) for each in facts if each)


def review_words(row: ReportRow) -> str:
    if not (verdicts := list(row["reviews"].values())):
        return "no review"
    if set(verdicts) != {PASS}:
        return "did not pass review"
    return f"passed {len(verdicts)} reviews" if verdicts[1:] else "passed review"


def _concerns(row: ReportRow) -> Iterator[str]:
    concerns = sorted(row["concerns"], key=lambda each: not each["held"])
    for each in concerns[:_MOST_CONCERNS]:
        yield wording.concern_words({**each, "detail": without_logs(each["detail"])})
    if more := concerns[_MOST_CONCERNS:]:
        yield f"and {', '.join(dict.fromkeys(each['kind'] for each in more))}"


def _why(row: ReportRow) -> Iterator[str]:
    for why in row["why"][-_MOST_WHY:]:
        yield with_excerpt(why)
    for last in row["why"][-1:]:
        logs = (each for each in wording.pointers(last) if each[0] != "handoff")
        yield from [f"{label}: {path}" for label, path in logs][-1:]


def _follow_ups_to_show(report: Report) -> list[FollowUpRow]:
    recent = sum(each["noticed_at"] >= report["since"] for each in report["follow_ups"])
    return report["follow_ups"][-max(recent, _FEW_FOLLOW_UPS) :]


def _more_follow_ups(report: Report, shown: int, command: Command) -> str:
    if not (more := len(report["follow_ups"]) - shown):
        return ""
    if not shown:
        return f"To read them: {command('report')}"
    since = min(each["noticed_at"] for each in report["follow_ups"])[:10]
    return f"For {counted(more, 'older one')}: {command('report', '--since', since)}"
