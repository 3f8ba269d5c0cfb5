"""GitHub, through the user's `gh`. Every call names its host and its repository.

Only `gh api` is used. The other commands choose a repository by themselves, list only the newest
few, and say too little in their exit status.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from os_sdlc.errors import Problem
from os_sdlc.forges.protocol import (
    Author,
    Check,
    CheckState,
    Issue,
    Project,
    PullRequest,
    PullRequestState,
    Remark,
    Unavailable,
)
from os_sdlc.model import Json
from os_sdlc.system.postgres_login import without_password
from os_sdlc.system.processes import run_until
from os_sdlc.text import one_line, quoted

_CALL_SECONDS = 60
_NO_LOGIN = 4  # gh's exit status
_CHANGE_THE_OUTPUT = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
_ALLOW_COLOURS = "--allow-escape-sequences"  # without it, gh won't print a log that has any
_OF_THE_TEAM = ("OWNER", "MEMBER", "COLLABORATOR")
_ISSUES_IN_A_QUERY = 100

_MORE = "pageInfo { hasNextPage endCursor }"
_AUTHOR = "author { __typename login } authorAssociation"
_SAID = f"id body createdAt viewerDidAuthor isMinimized {_AUTHOR}"
_BLOCKER = "number state url"
_ISSUES = """
    issues(labels: [$label], states: [OPEN], orderBy: {field: CREATED_AT, direction: ASC},
           first: 100, after: $after) {
        %s nodes { number title body url state %s %s }
    }
"""
_OF_A_BRANCH = """
    pullRequests(headRefName: $branch, orderBy: {field: CREATED_AT, direction: DESC}, first: 100) {
        nodes { number url state headRefOid isCrossRepository headRepository { nameWithOwner } }
    }
"""
_LISTS = ("contexts", "reviewThreads", "reviews", "comments")
_LOOK = f"""
    pullRequest(number: $number) {{
        number url state body baseRefName headRefOid mergeable mergeCommit {{ oid }}
        baseRef {{ refUpdateRule {{ requiredStatusCheckContexts }} }}
        commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{
            contexts(first: 100, after: $contexts) {{ {_MORE} nodes {{
                ... on StatusContext {{
                    context state targetUrl isRequired(pullRequestNumber: $number)
                }}
                ... on CheckRun {{
                    databaseId name conclusion detailsUrl isRequired(pullRequestNumber: $number)
                    checkSuite {{ workflowRun {{ databaseId event workflow {{ name }} }} }}
                }}
            }} }}
        }} }} }} }}
        reviewThreads(first: 100, after: $reviewThreads) {{ {_MORE} nodes {{
            isResolved comments(last: 100) {{ nodes {{ {_SAID} state path line originalLine }} }}
        }} }}
        reviews(first: 100, after: $reviews) {{ {_MORE} nodes {{ {_SAID} state }} }}
        comments(first: 100, after: $comments) {{ {_MORE} nodes {{ {_SAID} }} }}
    }}
"""
# A check run has a conclusion once it has ended, and a commit status has a state.
_CHECK_STATES = {
    None: CheckState.RUNNING,
    "PENDING": CheckState.RUNNING,
    "EXPECTED": CheckState.RUNNING,
    "SUCCESS": CheckState.PASSED,
    "NEUTRAL": CheckState.SKIPPED,
    "SKIPPED": CheckState.SKIPPED,
    "CANCELLED": CheckState.CANCELLED,
    "STALE": CheckState.CANCELLED,
    "ACTION_REQUIRED": CheckState.NEEDS_ACTION,
}


class Refused(Problem):
    def __init__(self, project: Project, status: int, words: str) -> None:
        remedy = f"see that your login may do that: gh auth status --hostname {project.host}"
        super().__init__("forge_refused", f"GitHub refused a request on {project}: {words}", remedy)
        self.status = status


class GitHub:
    """The `Forge` protocol explains each method."""

    def __init__(self, project: Project, should_stop: Callable[[], bool]) -> None:
        if not shutil.which("gh"):
            raise Problem("no_gh", "gh is not on PATH", "install GitHub's command-line tool, gh")
        self.project, self._should_stop = project, should_stop
        self._judged: set[str] = set()  # these two are from the last call of `writers_among`
        self._turned_down: set[Author] = set()

    def writers_among(self, authors: Mapping[str, Author]) -> set[Author]:
        # A stranger's comment is there at every look, and must not cost a request at each.
        everyone, has_news = set(authors.values()), not authors.keys() <= self._judged
        found = set(filter(self._may_write, everyone if has_news else everyone - self._turned_down))
        self._judged, self._turned_down = set(authors), everyone - found
        return found

    def _may_write(self, author: Author) -> bool:
        try:
            found = self._rest(f"collaborators/{quote(author.login)}/permission")
        except Refused as refusal:  # it tells only those who can push; 404 is for no such user
            return refusal.status == 403 and author.is_of_the_team
        return found["permission"] in ("write", "admin")

    def open_issues(self, label: str) -> list[Issue]:
        try:
            return list(self._issues(label, f"blockedBy(first: 100) {{ nodes {{ {_BLOCKER} }} }}"))
        except Refused as refusal:
            if "blockedBy" not in refusal.message:  # an Enterprise Server may not have it yet
                raise
            return list(self._issues(label, ""))

    def _issues(self, label: str, blockers: str) -> Iterator[Issue]:
        page: Json = {"pageInfo": {"hasNextPage": True, "endCursor": None}}
        while page["pageInfo"]["hasNextPage"]:
            given = {"label: String!": label, "after: String": page["pageInfo"]["endCursor"]}
            page = self._query(_ISSUES % (_MORE, _AUTHOR, blockers), given)["issues"]
            for each in page["nodes"]:
                record = {name: each[name] for name in ("number", "title", "body", "url", "state")}
                blocked_by = list(filter(None, _dig(each, "blockedBy", "nodes") or ()))
                yield Issue(_author_of(each), {**record, "blockedBy": blocked_by})

    def issue_states(self, numbers: Sequence[int]) -> list[Json]:
        found: list[Json] = []
        for first in range(0, len(numbers), _ISSUES_IN_A_QUERY):
            some = numbers[first : first + _ISSUES_IN_A_QUERY]
            # The two kinds have states of different types, which can't share a name.
            kinds = f"... on Issue {{ {_BLOCKER} }} ... on PullRequest {{ number url is: state }}"
            asked = (f"n{it}: issueOrPullRequest(number: {it}) {{ {kinds} }}" for it in some)
            try:
                found += self._query(" ".join(asked)).values()
            except Refused:  # one of them does not exist
                found += (it for each in some if some[1:] for it in self.issue_states([each]))
        for each in (each for each in found if "is" in each):
            each["state"] = "OPEN" if each.pop("is") == "OPEN" else "CLOSED"
        return found

    def command_to_export(self, issue: int, blockers: Sequence[Json]) -> str:
        repository = quoted(f"{self.project.host}/{self.project}")
        view = f"gh issue view {issue} --repo {repository} --json number,title,body,url"
        # They are written out, since only the newest gh has the field.
        adding = f".blockedBy = {json.dumps(blockers)}"
        return f"{view} --jq {quoted(adding)}" if blockers else view

    def pull_requests_from(self, head: Project, branch: str) -> list[PullRequest]:
        def is_ours(found: Json) -> bool:  # and not of a stranger's fork that has such a branch
            if head == self.project:
                return not found["isCrossRepository"]
            return str(_dig(found, "headRepository", "nameWithOwner")).lower() == str(head).lower()

        listed = self._query(_OF_A_BRANCH, {"branch: String!": branch})["pullRequests"]["nodes"]
        return [_pull_request(each) for each in listed if is_ours(each)]

    def open_pull_request(
        self, head: Project, branch: str, base: str, title: str, body: str
    ) -> PullRequest:
        given = {"head": f"{head.owner}:{branch}", "base": base, "title": title, "body": body}
        if head != self.project and head.owner == self.project.owner:
            given["head_repo"] = str(head)
        made = self._rest("pulls", "POST", given)
        return PullRequest(
            made["number"], made["html_url"], PullRequestState.OPEN, made["head"]["sha"], body
        )

    def look_at(self, number: int) -> PullRequest:
        """It takes one query, unless a list has over a hundred entries."""
        lists: dict[str, list[Json]] = {name: [] for name in _LISTS}
        cursors: dict[str, str | None] = dict.fromkeys(_LISTS)
        unfinished = set(_LISTS)
        while unfinished:
            given = {f"{name}: String": cursor for name, cursor in cursors.items()}
            found = self._query(_LOOK, {"number: Int!": number, **given})["pullRequest"]
            commit: Json = next((each["commit"] for each in found["commits"]["nodes"]), {})
            is_the_head = commit.get("oid") == found["headRefOid"]
            pages = {**found, **((is_the_head and commit["statusCheckRollup"]) or {})}
            for name in sorted(unfinished):
                lists[name] += _dig(pages, name, "nodes") or ()
                if _dig(pages, name, "pageInfo", "hasNextPage"):
                    cursors[name] = pages[name]["pageInfo"]["endCursor"]
                else:
                    unfinished.remove(name)
        return _pull_request(found)._replace(
            body=found["body"] or "",
            base=found["baseRefName"],
            merge_commit=_dig(found, "mergeCommit", "oid"),
            can_be_merged={"MERGEABLE": True, "CONFLICTING": False}.get(found["mergeable"]),
            checks=_latest_checks(lists["contexts"]),
            required=_dig(found, "baseRef", "refUpdateRule", "requiredStatusCheckContexts") or (),
            remarks=_remarks(lists),
        )

    def set_body(self, number: int, body: str) -> None:
        self._rest(f"pulls/{number}", "PATCH", {"body": body})

    def comment(self, number: int, text: str) -> None:
        self._rest(f"issues/{number}/comments", "POST", {"body": text})

    def also_required(self, base: str) -> list[str]:
        """The checks that rulesets require. `look_at` gives those of branch protection."""
        with suppress(Refused):  # not every plan has rulesets
            return [
                each["context"]
                for rule in self._rest(f"rules/branches/{quote(base)}?per_page=100")
                for each in _dig(rule, "parameters", "required_status_checks") or ()
            ]
        return []

    def has_ended(self, run: int) -> bool:
        with suppress(Refused):
            return bool(self._rest(f"actions/runs/{run}")["status"] == "completed")
        return True

    def log_of(self, check: Check) -> str:
        try:
            log = check.job and self._call(f"repos/{self.project}/actions/jobs/{check.job}/logs")
        except Refused:  # it has expired, or the job never began
            return ""
        log = re.sub(r"(?m)^\ufeff?\d{4}-[\d-]+T[\d:.]+Z |\x1b\[[\d;]*m", "", log or "")
        before, error, rest = log.rpartition("##[error]")  # what follows is the job's tidying up
        return before + error + rest.partition("\n")[0] if error else log

    def _query(self, fields: str, variables: Json | None = None) -> Json:
        """`fields` are the repository's. Each variable is named with its type."""
        given = {"owner: String!": self.project.owner, "name: String!": self.project.name}
        given |= variables or {}
        declared = ", ".join(f"${each}" for each in given)
        request = {
            "query": f"query({declared}) {{ repository(owner: $owner, name: $name) {{{fields}}} }}",
            "variables": {each.partition(":")[0]: value for each, value in given.items()},
        }
        repository: Json = _json_in(self._call("graphql", "POST", request))["data"]["repository"]
        return repository

    def _rest(self, path: str, method: str = "GET", given: Json | None = None) -> Any:
        return _json_in(self._call(f"repos/{self.project}/{path}", method, given))

    def _call(self, path: str, method: str = "GET", given: Json | None = None, *flags: str) -> str:
        """The body of the reply. What is given goes by stdin, so that gh reads nothing into it."""
        host, give_up = self.project.host, time.monotonic() + _CALL_SECONDS
        words = ["gh", "api", "--hostname", host, "--include", "--method", method, *flags, path]
        environment = without_password(os.environ)
        kept = {name: it for name, it in environment.items() if name not in _CHANGE_THE_OUTPUT}
        done = run_until(
            lambda: self._should_stop() or time.monotonic() > give_up,
            [*words, "--input", "-"] if given else words,
            json.dumps(given).encode(),
            {"env": kept},
        )
        printed = done.stdout.decode(errors="replace").replace("\r\n", "\n")
        reply = re.search(r"(?ms)^HTTP/[\d.]+ (\d+)(.*?)\n\n(.*)", printed)
        if reply and not done.returncode:
            return reply[3]
        # Only once gh has asked for this flag, since an older one does not know it.
        if _ALLOW_COLOURS in printed and method == "GET" and not flags:
            return self._call(path, method, given, _ALLOW_COLOURS)
        status = int(reply[1]) if reply else None
        said = _complaint_in(reply[3]) if reply else one_line(printed) or "it did not answer"
        if done.returncode == _NO_LOGIN or status == 401:
            why = f"{host} refused the login of gh: {said}" if status else "gh is not logged in"
            raise Problem("forge_logged_out", why, f"gh auth login --hostname {host}")
        is_limit = re.search("(?i)rate.?limit|abuse|went wrong", reply[3] if reply else "")
        if not status or status >= 500 or status == 429 or is_limit:
            raise Unavailable(f"{host} can't be asked now: {said}")
        raise Refused(self.project, status, said)


def _json_in(body: str) -> Any:
    """What gh itself has to say may follow it."""
    try:
        return json.JSONDecoder().raw_decode(body.lstrip())[0]
    except ValueError:  # such as the page of a proxy
        raise Unavailable(f"GitHub's reply is not JSON: {one_line(body)}") from None


def _complaint_in(body: str) -> str:
    with suppress(Unavailable, AttributeError):
        reply = _json_in(body)
        said = [each.get("message") for each in (reply, *reply.get("errors", ()))]
        return one_line("; ".join(filter(None, said)) or body)
    return one_line(body)


def _dig(found: Any, *names: str) -> Any:
    for name in names:
        found = found and found.get(name)
    return found


def _pull_request(found: Json) -> PullRequest:
    state = PullRequestState(found["state"].lower())
    return PullRequest(found["number"], found["url"], state, found["headRefOid"])


def _author_of(said: Json) -> Author:
    """GraphQL names an app without the `[bot]`, and a person may have that same name."""
    login = _dig(said, "author", "login") or "ghost"  # GitHub's name for a deleted account
    ending = "[bot]" if _dig(said, "author", "__typename") == "Bot" else ""
    return Author(login + ending, said["authorAssociation"] in _OF_THE_TEAM)


def _latest_checks(contexts: list[Json]) -> list[Check]:
    """A check that was run again, or was cancelled for a newer run, is listed each time."""
    latest = {}
    for each in sorted(contexts, key=lambda each: each.get("databaseId") or 0):
        run = _dig(each, "checkSuite", "workflowRun") or {}
        name = each.get("name") or each["context"]
        latest[name, _dig(run, "workflow", "name"), run.get("event")] = Check(
            name,
            _CHECK_STATES.get(each.get("conclusion") or each.get("state"), CheckState.FAILED),
            bool(each["isRequired"]),
            each.get("detailsUrl") or each.get("targetUrl") or "",
            each["databaseId"] if run else None,
            run.get("databaseId"),
        )
    return list(latest.values())


def _remarks(lists: dict[str, list[Json]]) -> list[Remark]:
    unresolved = (each for each in lists["reviewThreads"] if not each["isResolved"])
    on_lines = [said for each in unresolved for said in each["comments"]["nodes"]]
    said = [
        *(each for each in lists["reviews"] if each["state"] in ("COMMENTED", "CHANGES_REQUESTED")),
        *(each for each in on_lines if each["state"] != "PENDING"),  # the user has yet to send it
        *lists["comments"],
    ]
    return [
        Remark(
            each["id"],
            _author_of(each),
            each["body"],
            each.get("path"),
            each.get("line") or each.get("originalLine"),
            each["viewerDidAuthor"],
        )
        for each in sorted(said, key=lambda each: each["createdAt"])
        if each["body"].strip() and not each["isMinimized"]
    ]
