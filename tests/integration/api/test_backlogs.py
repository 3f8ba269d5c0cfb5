"""`start --backlog` on other tools' files: what is stored, and what is said."""

import json

from os_sdlc import Client
from os_sdlc.api.backlog import start_issues
from os_sdlc.api.start import StartOptions


def load(project, records, *flags):
    return project.ok("start", "--backlog", "-", "--worktree", *flags, stdin=json.dumps(records))


def take(issues, refused):
    none = StartOptions(**dict.fromkeys(StartOptions._fields))
    options = none._replace(vars={}, after=[], priority=0)
    return start_issues(Client().context, issues, refused, options, dry_run=True)


def links(project):
    return sorted(project.sql("SELECT implementation_id, predecessor_id FROM dependencies"))


def task_file(project, name, **fields):
    lines = "".join(f"{field}: {value}\n" for field, value in fields.items())
    project.write(f"../backlog/tasks/{name}", f"---\n{lines}---\nWords.\n")


def test_blockers_add_to_the_flag_and_reach_into_the_ledger(project, each_database):
    load(project, [{"number": 1, "title": "One"}, {"number": 2, "title": "Two"}])
    later = [{"number": 3, "title": "Three", "body": "Blocked by #1"}, {"number": 2, "title": "2"}]
    arguments = ("start", "--backlog", "-", "--worktree", "--after", "gh-2")
    done = project.run(*arguments, stdin=json.dumps(later))
    assert links(project) == [(3, 1), (3, 2)]
    assert "gh-2 was started with another title, 'Two'" in done.err


def test_all_that_is_skipped_is_counted_and_the_first_thousand_are_listed(project):
    text = "- [ ]* Test \x07it\n" + "".join(f"- [x] Old {n}\n" for n in range(12_000)) + "- [ ] New"
    arguments = ("start", "--backlog", "-", "--dry-run")
    reply = project.ok(*arguments, stdin=text)
    assert len(reply["skipped"]) == 1_000
    assert reply["skipped"][1] == {"line": 2, "task": "Old 0", "reason": "done"}
    assert project.run(*arguments, stdin=text).out.splitlines() == [
        " new  New",
        "Skipped 12,001: 12,000 done, 1 optional.",
        "      line 1: Test ␇it, optional",
        "Would start 1 task.",
    ]


def test_a_folder_of_task_files_is_a_backlog(project):
    task_file(project, "task-10 - c.md", id="TASK-10", title="C", dependencies="[task-2, task-1]")
    task_file(project, "task-2 - b.md", id="TASK-2", title="B")
    task_file(project, "task-1 - a.md", id="TASK-1", title="A", status="Done")
    project.write("../backlog/tasks/readme.md", "- [ ] Not for an agent\n")
    reply = project.ok("start", "--backlog", "../backlog/tasks", "--worktree")
    assert [each["task"] for each in reply["implementations"]] == ["B\n\nWords.", "C\n\nWords."]
    assert links(project) == [(2, 1)]
    skipped = {each["file"].rpartition("/")[2]: each["reason"] for each in reply["skipped"]}
    assert skipped == {"task-1 - a.md": "done", "readme.md": "not a task"}
    again = project.ok("start", "--backlog", "../backlog")["implementations"]
    assert [each["created"] for each in again] == [False, False]


def test_an_id_is_known_in_another_letter_case(project):
    load(project, [{"id": "task-1", "title": "A"}, {"id": "TASK-2", "title": "B"}])
    task_file(project, "a.md", id="TASK-1", title="A")
    task_file(project, "c.md", id="TASK-3", title="C", dependencies="[TASK-1, task-2]")
    reply = project.ok("start", "--backlog", "../backlog")
    found = [(each["key"], each["created"]) for each in reply["implementations"]]
    assert found == [("task-1", False), ("TASK-3", True)]
    assert links(project) == [(3, 1), (3, 2)]


def test_one_bad_file_in_a_folder_starts_nothing_and_each_is_named(project):
    project.ok("init")
    task_file(project, "a.md", id="t-1", title="A")
    task_file(project, "b.md", id="t-1", title="B")
    task_file(project, "c.md", id="t-3", title="Fix: it")
    project.write("../backlog/tasks/d.md", "---\ntitle: D\n")
    found = project.error("start", "--backlog", "../backlog/tasks")["problems"]
    places = [(each["file"].rpartition("/")[2], each["line"]) for each in found]
    assert places == [("b.md", 1), ("c.md", 3), ("d.md", 1)]
    assert project.sql("SELECT id FROM implementations") == []


def test_a_refused_issue_is_skipped_with_what_it_blocks(project):
    issues = [
        {"number": 1, "title": "A stranger's"},
        {"number": 2, "title": "Ours", "body": "Blocked by #1"},
        {"number": 3, "title": "Free"},
    ]
    reply = take(issues, {1: "who is this?"})
    assert [each["key"] for each in reply["implementations"]] == ["gh-3"]
    assert [(each["line"], each["reason"]) for each in reply["skipped"]] == [
        (1, "refused: who is this?"),
        (2, "blocked: it waits for gh-1, which is open and was not started"),
    ]


def test_issues_in_a_cycle_are_skipped_but_in_a_file_it_is_an_error(project):
    bodies = ["Depends on #2", "blocked by #1, #4", "Blocked by #2", ""]
    issues = [{"number": n, "title": "T", "body": each} for n, each in enumerate(bodies, 1)]
    reply = take(issues, {})
    assert [each["key"] for each in reply["implementations"]] == ["gh-4"]
    assert [each["reason"] for each in reply["skipped"]] == [
        "blocked: it waits for gh-2, in a cycle",
        "blocked: it waits for gh-1, in a cycle",
        "blocked: it waits for gh-2, which is skipped",
    ]
    path = project.write("../issues.json", json.dumps(issues))
    assert "a cycle" in project.error("start", "--backlog", str(path))["problems"][0]["message"]


def test_the_projects_repository_is_that_of_its_remote(project):
    project.git("remote", "add", "origin", "git@forge.invalid:Shop/Web.git")
    urls = [f"https://forge.invalid/shop/{name}/issues/4" for name in ("plans", "web")]
    reply = load(project, [{"number": 4, "title": url, "url": url} for url in urls])
    assert [each["key"] for each in reply["implementations"]] == ["gh-shop/plans-4", "gh-4"]


def test_a_key_that_the_last_release_made_from_a_mark_is_known(project):
    text, key = "1. Models\n- [-] User", "1-models-user-6cffb8fccc"
    load(project, [{"task": text, "key": key}])
    plan = "## Shop\n- [ ] 1. Models\n  - [-] User\n- [ ] 2. API\n"
    reply = project.ok("start", "--backlog", "-", stdin=plan)
    assert [each["created"] for each in reply["implementations"]] == [False, True]
    assert links(project) == [(2, 1)]
    assert load(project, [text])["implementations"][0]["key"] == key


def test_a_records_priority_is_relative_to_the_flag_and_our_own_replaces_it(project):
    records = [{"title": each, "priority": each} for each in ("Urgent", "No priority", "Low")]
    load(project, [*records, {"task": "Ours", "priority": 1}, "Plain"], "--priority", "5")
    found = project.sql("SELECT priority FROM implementations ORDER BY id")
    assert found == [(7,), (5,), (4,), (1,), (5,)]
