"""The records that other tools write. Each form is a row of one table, and one reader takes all.

A field's name is compared without its case, spaces and punctuation.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from string import digits
from textwrap import indent
from typing import Any, NamedTuple

from os_sdlc.backlog import issues
from os_sdlc.backlog.entries import DONE, NOT_A_TASK, Listing, key_error, key_from
from os_sdlc.backlog.own_form import whole_number
from os_sdlc.model.starting import Blocker, Entry
from os_sdlc.text import one_line

Record = Mapping[str, Any]

TITLES = ("title", "task", "taskname", "name", "summary")
_WORDS = ("summary", "description", "body", "details")
_TEXTS = (*_WORDS, "design", "teststrategy", "acceptancecriteria")
_BLOCKERS = ("dependencies", "dependson", "blockedby", "after")
_LABELS = {
    "design": "Design",
    "teststrategy": "Test strategy",
    "acceptancecriteria": "Acceptance criteria",
    "customfieldacceptancecriteria": "Acceptance criteria",
    "notes": "Notes",
}


class Form(NamedTuple):
    ids: tuple[str, ...] = ("id", "key")
    prefix: str = ""  # of its keys; a tag or a branch follows it
    texts: tuple[str, ...] = _TEXTS
    blockers: tuple[str, ...] = _BLOCKERS


GITHUB = Form(("number",), "gh-", ("body",), ("blockedby",))
GITLAB = Form(("iid",), "gl-", ("description",), ())
TASK_MASTER = Form(prefix="tm-")
JIRA = Form(
    ("issuekey", "key"),
    texts=(*_TEXTS, "customfieldacceptancecriteria"),
    blockers=(*_BLOCKERS, "inwardissuelinkblocks"),
)
SHEET = Form(("id", "key", "issueid", "taskid"), texts=(*_TEXTS, "notes"))  # Linear's too
PLAIN = Form()  # beads, prd.json and front matter

_PARENTS = ("parentissue", "parenttaskid")
_STATES = ("statuscategory", "status", "state")  # the first that is filled in decides

DEFERRED = "deferred"  # skipped, but still open
_SKIPPED_STATES = {
    **dict.fromkeys(("done", "complete", "completed", "finished", "resolved", "fixed"), DONE),
    **dict.fromkeys(("closed", "merged"), "closed"),
    **dict.fromkeys(("cancelled", "canceled", "wontdo", "wontfix", "duplicate"), "cancelled"),
    **dict.fromkeys(("tombstone", "deleted", "removed"), "deleted"),
    "archived": "archived",
    "deferred": DEFERRED,
}
# Fields that hold a yes or a date. They tell even where a team has named its states itself.
_SKIPPED_IF_SET = {
    **dict.fromkeys(("passes", "done", "completed", "completedat"), DONE),
    "closed": "closed",
    "canceled": "cancelled",
    "archived": "archived",
}
FIELDS = {*TITLES, *_STATES, *_PARENTS, *SHEET.ids, *SHEET.texts, *_BLOCKERS, *JIRA.ids, "priority"}
FIELDS.update(_SKIPPED_IF_SET)
_OPEN_CATEGORIES = ("", "todo", "new", "inprogress", "indeterminate", "nocategory")
_UNSET = ("", "false", "no", "n", "0", "none", "null", "na", "nopriority", "unresolved")
_YES = re.compile(r"(?i)true|yes|y|x|1|done|[✓✔✅☑]\W?|.*(?:\d{4}|\d[-/.]\w+[-/.]\d).*")
_PRIORITIES = {
    "blocker": 3,
    **dict.fromkeys(("urgent", "critical", "highest"), 2),
    **dict.fromkeys(("high", "major"), 1),
    **dict.fromkeys(("medium", "normal"), 0),
    **dict.fromkeys(("low", "minor"), -1),
    **dict.fromkeys(("lowest", "trivial"), -2),
}
_RANK = re.compile(r"(?i)p?([0-9]{1,9})\b")
_USUAL_RANK = 2  # beads' default, which becomes ours


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def record_of(fields: Mapping[str, Any]) -> Record:
    return {folded(name): value for name, value in fields.items()}


def form_of(record: Record, otherwise: Form = PLAIN) -> Form:
    """By the field that holds its id."""
    # A spreadsheet's "Number" may only count its rows, and the key `gh-N` closes an issue.
    if "number" in record and (otherwise == PLAIN or record.keys() & {"url", "body"}):
        return GITHUB
    is_jiras = "issuekey" in record or record.keys() >= {"key", "summary", "issuetype"}
    return GITLAB if "iid" in record else JIRA if is_jiras else otherwise


def read_record(
    record: Record,
    line: int,
    form: Form,
    listing: Listing,
    scope: str = "",
    file: str = "",
    own: Entry | None = None,
) -> None:
    """Add it to the listing, or to what that skips.

    `scope` is its tag or its branch. `own` has what our own columns say, in a sheet.
    """
    reader = _Reader(record, Entry(line, _word(record, *TITLES), file=file), form, listing, scope)
    entry, skipped = reader.named(), reader.skipped()
    if skipped and skipped != DEFERRED:
        listing.skip(entry, skipped)
        return
    if not entry.text:
        remedy = "give it one, or remove it; a task in our own form needs `task:`"
        listing.mistakes.add(line, "this record has no title", remedy, file)
        listing.add(None)
        return
    if parent := _word(record, *_PARENTS):
        child = Blocker(entry.name or key_from(reader.text()), is_implied=True)
        listing.children.setdefault(reader.key_of(parent).casefold(), []).append(child)
    listing.done.update(reader.finished_subtasks())
    if skipped or (form == GITHUB and record.get("pullrequest")):  # the API lists them as issues
        listing.skip(entry, skipped or NOT_A_TASK, is_open=True)
        return
    if own:
        entry = own if own.key else own._replace(key=entry.key, name=entry.name)
    priority = reader.priority() if entry.priority is None else entry.priority
    blockers = list(reader.blockers())
    listing.add(entry._replace(text=reader.text(), blockers=blockers, priority=priority))


def refuse_issue(record: Record, line: int, why: str, listing: Listing) -> None:
    """Skip an issue that is open, so that what it blocks is skipped too."""
    entry = _Reader(record, Entry(line, _word(record, "title")), GITHUB, listing, "").named()
    listing.skip(entry, "refused", why, is_open=True)


class _Reader(NamedTuple):
    record: Record
    entry: Entry  # with only its title as its text
    form: Form
    listing: Listing
    scope: str

    def key_of(self, id: str, repository: str | None = None) -> str:
        if self.form == GITHUB:
            repository = repository or self._repository()
            return issues.key_of(id, repository if repository != self.listing.tracker else None)
        key = f"{self.form.prefix}{self.scope}{'-' if self.scope else ''}{_plain_id(id)}"
        if key.replace(".", "").isdecimal():
            return f"#{key}"  # or it would be taken for an id in the ledger
        return f"id-{key}" if re.fullmatch(r"gh-\d+", key) else key  # or it would close an issue

    def _repository(self) -> str | None:
        found = issues.repository_in(_word(self.record, "url"))
        if found and not self.listing.tracker:
            self.listing.tracker = found  # with no remote to ask, the first one is the project's
        return found

    def named(self) -> Entry:
        entry, id = self.entry, _word(self.record, *self.form.ids)
        if id and self.form in (GITHUB, GITLAB):
            if (number := whole_number(id.removeprefix("#"))) is None:
                self._report(f"the number '{one_line(id, 60)}' is not a whole number", "correct it")
                return entry
            id = str(number)
        if not id:
            if self.form == JIRA and entry.text:
                self._warn("this row has no issue key", "if it is a footer, remove it")
            return entry
        key = name = self.key_of(id)
        if name.startswith("#"):  # every spreadsheet has a row 1, so the title must count too
            key = key_from(f"{entry.text} {id}")
        elif trouble := key_error(key):
            self._report(f"the key '{one_line(key, 60)}' {trouble}", "change its id")
        alias = ""
        if self.form == GITHUB and (repository := self._repository()):
            alias = issues.key_of(id, repository if key == issues.key_of(id, None) else None)
        return entry._replace(key=key, name=name, alias=alias)

    def skipped(self) -> str | None:
        record = self.record
        if _word(record, "type") == "memory" and not self.entry.text:  # beads exports these too
            return NOT_A_TASK
        if why := _state_of(record):
            return why
        for name in _SKIPPED_IF_SET:
            if folded(word := _word(record, name)) not in _UNSET:
                message = f"'{one_line(word, 60)}' under {name} counts as open"
                self._warn(message, "if it is not, write yes")
        category = _word(record, "statuscategory")
        if folded(category) not in _OPEN_CATEGORIES:
            message = f"the status category '{one_line(category, 60)}' counts as open"
            self._warn(message, "if it is not, write Done, or export in English")
        is_resolved = self.form == JIRA and folded(_word(record, "resolution")) not in _UNSET
        return DONE if is_resolved and not category else None

    def text(self) -> str:
        parts = [self.entry.text, *_parts(self.record, self.form.texts)]
        if subtasks := "\n".join(map(_subtask_text, self._subtasks())):
            parts.append(f"Subtasks:\n{subtasks}")
        return "\n\n".join(parts).replace("\r\n", "\n").strip()

    def priority(self) -> int | None:
        word = _word(self.record, "priority") if self.form not in (GITHUB, GITLAB) else ""
        if rank := _RANK.match(word):
            return _USUAL_RANK - int(rank[1])
        if folded(word) not in (*_PRIORITIES, *_UNSET):
            message = f"the priority '{one_line(word, 60)}' is passed over"
            self._warn(message, "write high, medium or low, or a number")
        return _PRIORITIES.get(folded(word))

    def blockers(self) -> Iterator[Blocker]:
        found = {each.key: each for each in self._listed_blockers(self.record)}
        yield from found.values()
        if self.form == GITHUB:
            for repository, number in issues.named_blockers(_word(self.record, "body")):
                if (key := self.key_of(str(number), repository)) not in found:
                    yield Blocker(key)
        for subtask in self._subtasks():
            if not _state_of(subtask):  # a bare number there is another of this task's subtasks
                listed = self._listed_blockers(subtask)
                yield from (each for each in listed if each.part_of)

    def _listed_blockers(self, record: Record) -> Iterator[Blocker]:
        for each in (one for name in self.form.blockers for one in _items(record.get(name))):
            if not isinstance(each, dict):
                ids = (id.strip() for id in re.split(r"[,;\n]", _text(each)))
                yield from (
                    self._blocker(id) for id in ids if folded(id) not in _UNSET or id == "0"
                )
                continue
            link = record_of(each)
            id = _word(link, "dependsonid", "number", "id")
            if id and folded(_word(link, "dependencytype", "type")) in ("", "blocks"):
                is_open = _state_of(link) in (None, DEFERRED) if _word(link, *_STATES) else None
                yield Blocker(self.key_of(id, issues.repository_in(_word(link, "url"))), is_open)

    def _blocker(self, id: str) -> Blocker:
        task, dot, _ = _plain_id(id).partition(".")
        whole = self.key_of(task) if dot and task.isdecimal() else ""
        return Blocker(self.key_of(_plain_id(id)), part_of=whole)

    def _subtasks(self) -> list[Record]:
        listed = self.record.get("subtasks")
        if not isinstance(listed, list):
            return []
        return [record_of(each) if isinstance(each, dict) else {"title": each} for each in listed]

    def finished_subtasks(self) -> Iterator[str]:
        for each in self._subtasks():
            if _state_of(each) not in (None, DEFERRED):
                task, own = (_plain_id(_word(record, "id")) for record in (self.record, each))
                yield self.key_of(f"{task}.{own.rpartition('.')[2]}").casefold()

    def _report(self, message: str, remedy: str) -> None:
        self.listing.mistakes.add(self.entry.line, message, remedy, self.entry.file)

    def _warn(self, message: str, remedy: str) -> None:
        self.listing.mistakes.warn(self.entry.line, message, remedy, self.entry.file)


def _plain_id(id: str) -> str:
    """People write 12 as #12, and spreadsheets as 12.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", id.removeprefix("#"))


def _state_of(record: Record) -> str | None:
    """Why it is skipped, if it is."""
    if why := _SKIPPED_STATES.get(folded(_word(record, *_STATES)).lstrip(digits)):  # "4. Done"
        return why
    present = (name for name in _SKIPPED_IF_SET if name in record)
    return next((_SKIPPED_IF_SET[n] for n in present if _YES.fullmatch(_word(record, n))), None)


def _subtask_text(subtask: Record) -> str:
    state = _state_of(subtask)
    box, remark = ("x", "") if state == DONE else (" ", f" ({state}: leave it)" if state else "")
    details = (indent(each, "  ") for each in _parts(subtask, _TEXTS))
    return "\n".join([f"- [{box}] {_word(subtask, *TITLES)}{remark}", *details])


def _parts(record: Record, names: tuple[str, ...]) -> Iterator[str]:
    for name in names:
        text = _text(record.get(name))
        if text.strip() and (name != "summary" or _word(record, name) != _word(record, *TITLES)):
            yield f"{_LABELS[name]}:\n{text}" if name in _LABELS else text


def _items(value: Any) -> list[Any]:
    """A list, also as `gh` wraps one; or one value."""
    value = value.get("nodes", value) if isinstance(value, dict) else value
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        return "\n".join(f"- {text}" for each in value if (text := _text(each)))
    return "" if value is None else str(value)


def _word(record: Record, *names: str) -> str:
    """The first of these fields that holds a text. Of a repeated column, the first counts."""
    for name in names:
        value = record.get(name)
        value = value[0] if isinstance(value, list) and value else value
        if isinstance(value, str | int) and (word := str(value).strip()):
            return word
    return ""
