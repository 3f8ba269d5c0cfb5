"""The one commit that lands a task: its history, its message, and the user's hooks."""

import os
from pathlib import Path

import pytest

from tests.support.landing import SHIP, WORK, put
from tests.support.queue import counted, fresh_clone, landed_tasks, message, results, runs

TWO_STEPS = WORK.replace("done: complete", "done: more") + "  more: {edges: {done: complete}}\n"
# As a formatter does, it fails when it has changed something.
FORMATS = "if grep -q untidy a; then echo tidy > a; exit 1; fi"


def commit_as_agent(shop, id, files, words):
    put(shop.worktree(id), files)
    shop.git("add", "--all", cwd=shop.worktree(id))
    shop.git("commit", "-qm", words, cwd=shop.worktree(id))


def task_with_handoffs(shop, *handoffs):
    id = shop.project.start(TWO_STEPS, "--worktree")
    shop.gate(id)
    commit_as_agent(shop, id, {"a": ""}, "The agent's own")
    for handoff in handoffs:
        shop.project.stop(shop.project.steps(id)[0]["dispatch_id"], content=handoff)
    return id


def block(text):
    return f"Did it.\n\n```commit\n{text}\n```\n"


@pytest.mark.each_git
def test_an_agents_drafts_never_reach_the_base(shop):
    id = shop.task({})
    commit_as_agent(shop, id, {"a": "password=hunter2\n"}, "Try it with hunter2")
    commit_as_agent(shop, id, {"a": "password=\n"}, "Take it out")
    base = shop.commit({"b": ""})
    shop.land(id)
    assert shop.git("log", "-1", "--format=%P") == base
    assert message(shop) == "Add CSV export\n\nTask: 1"
    assert "hunter2" not in shop.git("log", "--patch", "main")


def test_a_message_is_readable_whatever_encoding_the_user_commits_in(shop):
    shop.git("config", "i18n.commitEncoding", "ISO-8859-1")
    shop.land(shop.task({"a": ""}, task="Größe ändern"))
    assert shop.git("log", "-1", "--encoding=UTF-8", "--format=%s") == "Größe ändern"


@pytest.mark.each_git
def test_an_agent_that_amends_the_bases_commit_loses_nothing(shop):
    shop.commit({"old": "", "kept": ""})
    id = shop.task({"old": None, "new": ""})
    shop.git("add", "--all", cwd=shop.worktree(id))
    shop.git("commit", "-q", "--amend", "--no-edit", cwd=shop.worktree(id))
    shop.land(id)
    assert shop.files() & {"old", "kept", "new"} == {"kept", "new"}
    assert message(shop).startswith("Add CSV export")


def test_with_merge_history_each_task_is_a_merge_of_its_own_commits(shop, project):
    project.configure("landing: {history: merge}")
    commit_as_agent(shop, shop.task({}), {"a": "one\n"}, "A draft")
    shop.task({"a": "two\n"}, "--after", 1)
    shop.land_all("--all", "--check", counted())
    assert (landed_tasks(shop), runs()) == ([1, 2], [shop.tip()])
    assert (message(shop, "main^^2"), shop.git("show", "main^2:a")) == ("A draft", "two")


@pytest.mark.parametrize(
    ("handoffs", "flags", "expected"),
    [
        ((block("First"), block("Old") + block("Last\n\n# Why")), (), "Last\n\n# Why\n\nTask: 1"),
        ((block("First"), "I would commit this."), (), "First\n\nTask: 1"),
        ((block("First"), block("")), (), "First\n\nTask: 1"),
        (("Did it.", "Did it."), (), "The agent's own\n\nTask: 1"),
        ((block("First"), "Did it."), ("--message", "fix: mine"), "fix: mine\n\nTask: 1"),
        (("Did it.", block("Zoë\n\nRefs: 7")), (), "Zoë\n\nRefs: 7\nTask: 1"),
        (("Did it.", block("Last\r\n\r\nWhy\r\n\r\nTask: 1\r")), (), "Last\n\nWhy\n\nTask: 1"),
    ],
)
def test_the_message_comes_from_the_highest_source(shop, handoffs, flags, expected):
    shop.land(task_with_handoffs(shop, *handoffs), *flags)
    assert message(shop) == expected


@pytest.mark.parametrize("end", ["Task: PROJ-5", "Closes #3\nSigned-off-by: A <a@example.com>"])
def test_an_agents_message_keeps_its_trailers(shop, end):
    commit_as_agent(shop, id := shop.task({}), {"a": ""}, f"Refuse empty passwords\n\n{end}")
    shop.land(id)
    assert message(shop) == f"Refuse empty passwords\n\n{end}\nTask: 1"


def test_a_long_first_line_is_cut_at_a_word_and_the_body_has_all_of_the_task(shop):
    text = "Make " + "very " * 20 + "sure\nof it"
    shop.land(shop.task({"a": ""}, task=text))
    assert message(shop) == f"Make{' very' * 13}\n\n{text}\n\nTask: 1"


@pytest.mark.parametrize(
    ("key", "end"), [("csv", "Task: csv"), ("gh-12", "Closes #12\n\nTask: gh-12")]
)
def test_the_trailer_names_the_key_and_closes_the_issue(shop, key, end):
    shop.land(shop.task({"a": ""}, "--key", key))
    assert message(shop) == f"Add CSV export\n\n{end}"


@pytest.mark.each_git
def test_hooks_run_once_for_each_commit_after_prepare_and_before_the_check(shop):
    shop.task({"a": ""}, "--prepare", "touch tool.log")
    shop.task({"b": ""}, "--prepare", "touch tool.log")
    shop.commit({"c": ""})
    shop.hook("pre-commit", "test -e tool.log && git diff --cached --name-only >> ~/order")
    shop.hook("commit-msg", 'echo "Change-Id: I7" >> "$1"')
    shop.land_all("--all", "--check", "echo check >> ~/order")
    assert (Path.home() / "order").read_text().split() == ["a", "b", "check"]
    assert message(shop).endswith("Task: 2\nChange-Id: I7")


@pytest.mark.each_git
@pytest.mark.parametrize("made_by", ["the user", "prepare"])
def test_hooks_apply_from_a_relative_folder_that_git_ignores(shop, made_by):
    shop.commit(
        {".gitignore": "tools/\n", "check-message": '#!/bin/sh\necho "Seen: yes" >> "$1"\n'}
    )
    install = "mkdir -p tools/hooks; install check-message tools/hooks/commit-msg"
    id = shop.task({"a": ""}, "--prepare", install if made_by == "prepare" else "true")
    if made_by == "the user":
        shop.project.paste(install)
    shop.git("config", "core.hooksPath", "tools/hooks")
    shop.land(id)
    assert message(shop).endswith("Seen: yes")


@pytest.mark.each_git
@pytest.mark.parametrize("fixes", [FORMATS, FORMATS.replace("exit 1", "git add a")])
def test_what_a_hook_fixes_is_checked_and_lands(shop, fixes):
    shop.task({"a": "untidy\n"})
    shop.task({"b": ""}, "--after", 1)
    shop.hook("pre-commit", fixes)
    assert results(shop.land_all("--all", "--check", "grep -x tidy a")) == {
        1: "landed",
        2: "landed",
    }
    assert (shop.git("show", "main^:a"), shop.status()) == ("tidy", "")
    assert [each["kept"] for each in shop.project.ok("prune")["implementations"]] == [None, None]


def test_a_hook_that_refuses_one_task_of_a_batch_blocks_only_that(shop):
    for name in ("a", "forbidden", "c"):
        shop.task({name: ""})
    shop.hook("pre-commit", "if [ -e forbidden ]; then echo 'Not that file'; exit 3; fi")
    landings = shop.land_all("--all")
    assert results(landings) == {1: "landed", 2: "blocked", 3: "landed"}
    assert "Not that file" in landings[1]["detail"]


def test_at_a_node_a_refused_message_goes_back_to_an_agent_who_can_mend_it(shop, project):
    id = shop.task({"a": ""}, map=SHIP)
    shop.hook("commit-msg", 'grep -q "^feat: " "$1" || { echo "Begin with feat:"; exit 1; }')
    dispatch = shop.gate(id)
    assert (dispatch["verdict"], "Begin with feat:" in dispatch["content"]) == ("fail", True)
    project.stop(project.steps(id)[0]["dispatch_id"], content=block("feat: export"))
    assert (shop.gate(id)["verdict"], message(shop)) == ("pass", "feat: export\n\nTask: 1")


def test_a_hook_that_never_stops_fixing_runs_only_once_more(shop):
    id = shop.task({"a": ""})
    shop.hook("pre-commit", "echo more >> a; echo ran >> ~/hook; exit 1")
    shop.blocked(id)
    assert (Path.home() / "hook").read_text().split() == ["ran"] * 2


def test_a_hook_that_commits_more_cannot_put_two_commits_on_the_base_unchecked(shop):
    id = shop.task({"a": ""})
    shop.hook(
        "post-commit", "[ -e broken ] || { touch broken; git add broken; git commit -qm More; }"
    )
    shop.land(id, gives="check_failed")


def test_a_hook_that_is_not_executable_is_passed_over(shop):
    id = shop.task({"a": ""})
    os.chmod(shop.hook("pre-commit", "exit 1"), 0o644)
    shop.land(id)
    assert (fresh_clone(shop) / "a").exists()
