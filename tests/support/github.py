"""A scripted GitHub for the real `gh`: its API on a Unix socket, and bare repositories as remotes.

What gh does with a reply is real. The replies are ours, so a server's wording is not GitHub's.
"""

import json
import os
import re
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote

from tests.support.programs import CHECKOUT, SUITE_TMP, missing

HOST, SHOP = "github.localhost", "acme/shop"
_TOKEN = re.compile(r'"[^"]*"|\.\.\.|[$\w-]+|[^\s,]')


class Refusal(Exception):
    """Its arguments are an HTTP status and a message."""


class Query:
    """Enough GraphQL to give just what was asked for, and to refuse a field that it lacks."""

    def __init__(self, text, variables):
        self._tokens, self._variables = _TOKEN.findall(text[text.index("{") :])[::-1], variables
        self.fields = self._selection()

    def _takes(self, token):
        return self._tokens[-1] == token and self._tokens.pop()

    def _selection(self):
        fields = []
        if not self._takes("{"):
            return None
        while not self._takes("}"):
            alias = name = self._tokens.pop()
            if self._takes("on" if name == "..." else ":"):
                name = self._tokens.pop()
            arguments = self._pairs(")") if self._takes("(") else {}
            fields.append((alias, name, arguments, self._selection()))
        return fields

    def _pairs(self, end):
        found = {}
        while not self._takes(end):
            name, _ = self._tokens.pop(), self._tokens.pop()
            found[name] = self._value()
        return found

    def _value(self):
        if self._takes("{"):
            return self._pairs("}")
        if self._takes("["):
            return list(iter(lambda: "]" if self._takes("]") else self._value(), "]"))
        token = self._tokens.pop()
        return self._variables[token[1:]] if token[0] == "$" else token

    def answer(self, thing, fields):
        if thing is None or not fields:
            return thing
        if isinstance(thing, list):
            return [self.answer(each, fields) for each in thing]
        found = {}
        for alias, name, arguments, inner in fields:
            if alias == "...":
                found |= self.answer(thing, inner) if thing["__typename"] == name else {}
                continue
            if name not in thing:
                raise Refusal(200, f"Field '{name}' doesn't exist")
            value = thing[name](**arguments) if callable(thing[name]) else thing[name]
            is_paged = "first" in arguments or "last" in arguments
            found[alias] = self.answer(_page(value, **arguments) if is_paged else value, inner)
        return found


def _page(items, first=None, last=None, after=None, **_):
    assert int(first or last) <= 100
    start = max(0, len(items) - int(last)) if last else int(after or 0)
    end = start + int(first or last)
    more = {"hasNextPage": end < len(items), "endCursor": str(end)}
    return {"nodes": items[start:end], "pageInfo": more}


class GitHub:
    """The user is `ann`. A test changes the attributes between commands."""

    def __init__(self, project, monkeypatch):
        self.project, self.folder = project, project.root.parent / "github"
        self.issues, self.pulls, self.requests, self.logs = [], [], [], {}
        self.access = {"ann": "write", "bob": "write"}
        self.checks = {}  # for a commit, or for "*": each name's conclusion, or None while it runs
        self.required, self.rulesets, self.run_status = [], [], "completed"
        self.faults = {}  # for a text in the request: a status and a reply
        self.after = {}  # for a text in the request: what to call once that is carried out
        self._turn, self._said = threading.Lock(), 0
        self._sockets = tempfile.TemporaryDirectory(dir=SUITE_TMP)
        self._server = socketserver.ThreadingUnixStreamServer(f"{self._sockets.name}/api", _Handler)
        self._server.github, self._server.handle_error = self, lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        self._point_gh_and_git_here(monkeypatch)
        self.add_remote("origin", SHOP)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._sockets.cleanup()

    def _point_gh_and_git_here(self, monkeypatch):
        write, folder = self.project.write, self.folder
        socket = self._server.server_address
        write(folder / "gh/config.yml", f'version: "1"\nhttp_unix_socket: {socket}')
        write(folder / "gh/hosts.yml", f"{HOST}:\n  user: ann\n  oauth_token: dummy")
        # With this, git:// reaches the bare repositories through pipes, and no socket.
        daemon = "git daemon --inetd --export-all --enable=receive-pack --log-destination=none"
        write(folder / "proxy", f"#!/bin/sh\nexec {daemon} --base-path={folder}").chmod(0o755)
        (folder / "bin").mkdir()
        (folder / "bin/gh").symlink_to(gh_program())
        variables = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "GH_CONFIG_DIR": folder / "gh",
            "GH_TELEMETRY": "false",
            "GIT_PROXY_COMMAND": folder / "proxy",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-keyring",
            **dict.fromkeys(("GH_NO_UPDATE_NOTIFIER", "DO_NOT_TRACK"), 1),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    # What people do.

    def add_remote(self, name, repository):
        self.project.git("init", "-q", "--bare", "-b", "main", self.folder / f"{repository}.git")
        self.project.git("remote", "add", name, f"git://{HOST}/{repository}.git")
        self.project.git("push", "-q", name, "main")

    def git(self, *arguments, repository=SHOP):
        return self.project.git(*arguments, cwd=self.folder / f"{repository}.git")

    def push(self, branch, files, *, amend=False):
        """Someone else commits these files on a branch."""
        clone = Path(tempfile.mkdtemp())
        self.project.git("clone", "-q", "-b", branch, self.folder / f"{SHOP}.git", clone)
        for name, text in files.items():
            self.project.write(clone / name, text)
        self.project.git("add", "-A", cwd=clone)
        self.project.git("commit", "-qm", "By someone else", *["--amend"] * amend, cwd=clone)
        self.project.git("push", "-q", *["--force"] * amend, cwd=clone)
        return self.git("rev-parse", branch)

    def open_issue(self, title, body="", author="bob", **more):
        issue = {"number": self._next_number(), "title": title, "body": body, "author": author}
        self.issues.append({"state": "OPEN", "labels": ["ready"], "blockers": [], **issue, **more})
        return issue["number"]

    def say(self, pull, body, author="bob", under="comments", **more):
        """`under` may also be `reviews` or `threads`."""
        self._said += 1
        said = {"id": f"C{self._said}", "body": body, "createdAt": f"{self._said:06}"}
        said |= {"viewerDidAuthor": author == "ann", "isMinimized": False, "state": "SUBMITTED"}
        said |= {**self._by(author), "path": None, "line": None, "originalLine": None, **more}
        thread = {"isResolved": more.get("isResolved", False), "comments": [said]}
        pull[under].append(thread if under == "threads" else said)

    def merge(self, pull):
        """As one commit, after which the branch is deleted."""
        clone = Path(tempfile.mkdtemp())
        base = pull["base"]
        self.project.git("clone", "-q", "-b", base, self.folder / f"{SHOP}.git", clone)
        self.project.git("merge", "--squash", f"origin/{pull['branch']}", cwd=clone)
        self.project.git("commit", "-qm", pull["title"], cwd=clone)
        shown = self.head_of(pull)
        self.project.git("push", "-q", "origin", base, f":{pull['branch']}", cwd=clone)
        pull.update(shows=shown, merged_as=self.git("rev-parse", base), state="MERGED")
        return pull["merged_as"]

    def head_of(self, pull):
        return pull.get("shows") or self.git("rev-parse", pull["branch"], repository=pull["from"])

    # What the API answers.

    def reply_to(self, method, path, body):
        request = f"{method} {path} {body}"
        with self._turn:
            self.requests.append(request)
            if fault := next((it for text, it in self.faults.items() if text in request), None):
                return fault
            try:
                given = json.loads(body or "{}")
                reply = (
                    200,
                    self._graphql(given) if path == "/graphql" else self._rest(method, path, given),
                )
            except Refusal as refusal:
                status, message = refusal.args
                reply = (
                    status,
                    {"errors": [{"message": message}]} if status == 200 else {"message": message},
                )
        for text in [text for text in self.after if text in request]:
            self.after.pop(text)()
        return reply

    def _next_number(self):
        return len(self.issues) + len(self.pulls) + 1

    def _by(self, login):
        kind = "Bot" if login.endswith("[bot]") else "User"
        author = {"__typename": kind, "login": login.removesuffix("[bot]")}
        return {"author": author, "authorAssociation": "NONE" if login == "eve" else "MEMBER"}

    def _graphql(self, given):
        query = Query(given["query"], given.get("variables"))
        return {"data": query.answer({"repository": self._repository}, query.fields)}

    def _repository(self, owner, name):
        whole = f"{owner}/{name}"

        def issues(labels, states, orderBy, **_):
            found = (
                it for it in self.issues if it["state"] in states and labels[0] in it["labels"]
            )
            return [self._issue(each, whole) for each in found][
                :: 1 if orderBy["direction"] == "ASC" else -1
            ]

        def pulls(headRefName, **_):
            found = (it for it in self.pulls if (it["into"], it["branch"]) == (whole, headRefName))
            return [self._pull(each) for each in found]

        return {
            "name": name,
            "hasIssuesEnabled": True,
            "issues": issues,
            "pullRequests": pulls,
            "pullRequest": lambda number: self._pull(self._numbered(number)),
            "issueOrPullRequest": lambda number: self._issue(self._numbered(number)),
        }

    def _numbered(self, number):
        for each in self.issues + self.pulls:
            if each["number"] == int(number):
                return each
        raise Refusal(200, f"Could not resolve to an issue with the number of {number}.")

    def _issue(self, issue, repository=SHOP):
        return {
            **issue,
            **self._by(issue["author"]),
            "__typename": "Issue",
            "id": f"I{issue['number']}",
            "url": f"http://{HOST}/{repository}/issues/{issue['number']}",
            "blockedBy": lambda **_: [self._issue(self._numbered(it)) for it in issue["blockers"]],
        }

    def _pull(self, pull):
        head, rule = self.head_of(pull), {"requiredStatusCheckContexts": self.required}
        checks = self.checks.get(head, self.checks.get("*", {}))
        run = {"databaseId": 9, "event": "pull_request", "workflow": {"name": "CI"}}
        contexts = [
            {"__typename": "CheckRun", "databaseId": job, "name": name, "conclusion": conclusion}
            | {"detailsUrl": f"http://{HOST}/job/{job}", "isRequired": name in self.required}
            | {"checkSuite": {"workflowRun": run}}
            for job, (name, conclusion) in enumerate(checks.items(), 1)
        ]
        commit = {"oid": head, "statusCheckRollup": {"contexts": contexts} if checks else None}
        return {
            **pull,
            "headRefOid": head,
            "baseRefName": pull.get("base"),
            "isCrossRepository": pull["from"] != pull["into"],
            "headRepository": {"nameWithOwner": pull["from"]},
            "mergeable": lambda: self._mergeable(pull, head),
            "mergeCommit": {"oid": pull["merged_as"]} if "merged_as" in pull else None,
            "baseRef": {"refUpdateRule": rule if self.required else None},
            "commits": [{"commit": commit}],
            "reviewThreads": pull["threads"],
        }

    def _mergeable(self, pull, head):
        if pull["state"] != "OPEN" or "mergeable" in pull:
            return pull.get("mergeable", "UNKNOWN")
        base = self.git("rev-parse", pull["base"], repository=pull["into"])
        self.git("fetch", "-q", self.folder / f"{pull['into']}.git", base, repository=pull["from"])
        shared = self.git("merge-base", base, head, repository=pull["from"])
        merged = self.git("merge-tree", shared, base, head, repository=pull["from"])
        return "CONFLICTING" if "\n+<<<<<<< " in merged else "MERGEABLE"

    def _rest(self, method, path, given):
        _, _, owner, name, *words = unquote(path.partition("?")[0]).split("/")
        match [method, *words]:
            case ["GET", "collaborators", login, "permission"]:
                if self.access["ann"] != "write":
                    raise Refusal(403, "Must have push access to view collaborator permission.")
                return {"permission": self.access.get(login, "read")}
            case ["POST", "pulls"]:
                return self._open_pull(f"{owner}/{name}", given)
            case ["PATCH", "pulls", number]:
                self._numbered(number).update(given)
            case ["POST", "issues", number, "comments"]:
                self.say(self._numbered(number), given["body"], "ann")
            case ["GET", "rules", "branches", _]:
                checks = [{"context": each} for each in self.rulesets]
                return [{"type": "deletion"}, {"parameters": {"required_status_checks": checks}}]
            case ["GET", "actions", "runs", "9"]:
                return {"status": self.run_status}
            case ["GET", "actions", "jobs", job, "logs"] if int(job) in self.logs:
                return self.logs[int(job)].encode()
            case _:
                raise Refusal(404, "Not Found")
        return {}

    def _open_pull(self, into, given):
        owner, _, branch = given["head"].partition(":")
        if len(given["body"]) > 65536 or len(given["title"]) > 256:
            raise Refusal(422, "It is too long")
        url = f"http://{HOST}/{into}/pull/{(number := self._next_number())}"
        pull = {**given, "number": number, "url": url, "state": "OPEN", "branch": branch}
        pull |= {
            "from": f"{owner}/shop",
            "into": into,
            "comments": [],
            "reviews": [],
            "threads": [],
        }
        self.pulls.append(pull)
        return {"number": number, "html_url": url, "head": {"sha": self.head_of(pull)}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        status, reply = self.server.github.reply_to(self.command, self.path, body.decode())
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if data is reply else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


def gh_program():
    """Our own copy, which `make test` installs."""
    program = CHECKOUT / ".gh/newest/bin/gh"
    return program if program.exists() else missing("gh")
