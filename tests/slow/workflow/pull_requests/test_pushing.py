"""What the `pull_request` node pushes, and where. It runs the real gh, against a scripted API."""

import pytest

from tests.support.github import SHOP
from tests.support.landing import LINES, put
from tests.support.reviews import REVIEWED

pytestmark = pytest.mark.each_git

MESSAGE = "Did it.\n```commit\nExport orders\n\nAccounts needs them.\n```"


def test_the_work_goes_out_as_one_commit_without_drafts_or_unpushed_commits(
    reviews, shop, github, each_database
):
    shop.commit({"private": "not pushed\n"})
    theirs = github.push("main", {"theirs": ""})
    id = shop.project.start(REVIEWED, "--key", "gh-7", task="@x --draft $(touch owned)\n\nAll.")
    put(shop.worktree(id), {"export": "a password"})
    shop.git("add", "-A", cwd=shop.worktree(id))
    shop.git("commit", "-qm", "A draft", cwd=shop.worktree(id))
    reviews.work(id, {"export": "clean\n"}, MESSAGE)
    reviews.follow(id)

    [pull] = github.pulls
    assert (pull["title"], pull["base"], reviews.files(pull)) == (
        "Export orders",
        "main",
        ["export"],
    )
    assert github.git("rev-parse", f"{pull['branch']}^@") == theirs
    message = github.git("log", "-1", "--format=%B", pull["branch"])
    assert message == "Export orders\n\nAccounts needs them.\n\nCloses #7\n\nTask: gh-7"
    assert "password" not in github.git("log", "--all", "--patch")
    assert "Closes #7\n\n@x --draft $(touch owned)\n\nAll." in pull["body"]
    [row] = shop.project.rows()
    assert (row["pull_request"], row["pull_request_state"]) == (pull["url"], "open")
    assert shop.status(shop.worktree(id)) == ""


@pytest.mark.parametrize(("flags", "into"), [((), "ann/shop"), (("--set", "into=upstream"), SHOP)])
def test_from_a_fork_it_opens_only_where_the_map_says(reviews, shop, github, flags, into):
    shop.git("remote", "rename", "origin", "upstream")
    github.add_remote("origin", "ann/shop")
    pull = reviews.opened(None, *flags)
    assert (pull["from"], pull["into"]) == ("ann/shop", into)
    assert github.git("branch", "--format=%(refname:short)") == "main"


def test_a_strangers_pull_request_from_a_branch_of_the_same_name_is_not_ours(reviews, shop, github):
    branch = shop.project.history(reviews.task({"export": ""}))["branch"]
    theirs = {"number": 1, "url": "x", "state": "OPEN", "shows": shop.tip(), "branch": branch}
    github.pulls.append({**theirs, "from": "eve/shop", "into": SHOP, "threads": []})
    reviews.follow()
    assert shop.project.history()["pull_request"] == github.pulls[1]["url"]


def test_a_name_that_someone_else_has_on_the_remote_is_left_to_them(reviews, shop, github):
    branch = shop.project.history(reviews.task({"export": ""}))["branch"]
    github.git("branch", branch, "main")
    theirs = github.push(branch, {"theirs": ""})
    reviews.follow()
    assert github.git("rev-parse", branch) == theirs
    assert reviews.files(github.pulls[0]) == ["export"]


def test_a_task_that_changed_nothing_opens_nothing(reviews, shop, github):
    assert reviews.follow(reviews.task({}))["verdict"] == "pass"
    assert (github.pulls, shop.project.history()["landing"]) == ([], "nothing")


def test_commits_that_an_agent_took_from_the_users_own_base_are_not_published(
    reviews, shop, github
):
    id = reviews.task({"export": ""})
    shop.commit({"private": ""})
    shop.git("merge", "-q", "main", cwd=shop.worktree(id))
    assert "which you have not pushed" in reviews.follow()["detail"]
    assert github.git("branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg", "pre-push"])
def test_what_a_hook_refuses_goes_to_an_agent_and_is_not_pushed(reviews, shop, github, hook):
    shop.hook(hook, "if grep -q first export; then echo Not tidy enough; exit 1; fi")
    assert reviews.follow(reviews.task({"export": "first"}))["verdict"] == "fail"
    assert github.pulls == []
    assert "Not tidy enough" in reviews.work(1, {"export": "tidy"})
    reviews.follow()
    assert len(reviews.commits(github.pulls[0])) == 1


def test_a_hook_runs_after_prepare_and_its_fixes_reach_the_worktree(reviews, shop, github):
    shop.hook("pre-commit", "test -e tool.log && ! sed -i 's/  */ /' export; git diff --quiet")
    pull = reviews.opened({"export": "a    b\n"}, "--prepare", "touch tool.log")
    assert github.git("show", f"{pull['branch']}:export") == "a b"
    assert (shop.worktree(1) / "export").read_text() == "a b\n"


def test_a_refused_push_takes_the_error_edge_with_the_remotes_words(reviews, shop, github):
    hook = github.folder / f"{SHOP}.git/hooks/pre-receive"
    shop.project.write(hook, "#!/bin/sh\necho Sign the agreement; exit 1").chmod(0o755)
    worktree = shop.worktree(reviews.task({"export": ""}))
    shop.git("add", "-A", cwd=worktree)
    shop.git("commit", "-qm", "Export orders", cwd=worktree)
    ended = reviews.follow()
    assert (ended["reason"], "Sign the agreement" in ended["detail"]) == ("command_error", True)
    hook.unlink()
    reviews.answer("again")
    reviews.follow()
    assert reviews.commits(github.pulls[0]) == ["Export orders"]


def test_only_a_secret_or_a_protected_path_is_held_and_the_rest_is_in_the_body(
    reviews, shop, github
):
    body = reviews.opened({"export.orig": ""}, task="Add it <!-- never closed")["body"]
    assert "stray" in body.partition("<!-- never closed")[0]
    id = reviews.task({".github/workflows/ci.yml": "", "export.bak": ""})
    assert reviews.follow(id)["cause"] == "held"
    held = {each["kind"]: each["held"] for each in shop.project.history(id)["concerns"]}
    assert (held, len(github.pulls)) == ({"protected": True, "stray": False}, 1)
    reviews.answer("again", id)
    reviews.follow(id)
    assert "protected" in github.pulls[1]["body"]


@pytest.mark.parametrize("amend", [False, True])
def test_what_others_push_is_taken_and_the_next_commit_goes_on_top(reviews, shop, github, amend):
    pull = reviews.opened()
    theirs = github.push(pull["branch"], {".github/workflows/ci.yml": ""}, amend=amend)
    put(shop.worktree(1), {"notes.txt": "a person is trying something\n"})
    reviews.follow()
    assert github.head_of(pull) == shop.git("rev-parse", "HEAD", cwd=shop.worktree(1)) == theirs

    github.say(pull, "Rename it.")
    assert reviews.follow()["verdict"] == "feedback"
    reviews.work(1, {"export": "second\n"}, "```commit\nRename it\n```")
    theirs = github.push(pull["branch"], {"format": ""}, amend=amend)
    reviews.follow()
    assert github.git("rev-parse", f"{pull['branch']}^@") == theirs
    assert reviews.commits(pull)[-1] == "Rename it"
    assert reviews.files(pull) == [".github/workflows/ci.yml", "export", "format", "notes.txt"]


def after_feedback(reviews, github, pull, files):
    github.say(pull, "More")
    assert reviews.follow()["verdict"] == "feedback"
    reviews.work(1, files)


def test_a_commit_that_someone_removes_stays_out_but_a_stale_look_removes_none(
    reviews, shop, github
):
    pull = reviews.opened()
    pull["shows"] = first = github.head_of(pull)
    after_feedback(reviews, github, pull, {"unwanted": ""})
    reviews.follow()
    assert (shop.worktree(1) / "unwanted").exists()

    del pull["shows"]
    github.git("update-ref", f"refs/heads/{pull['branch']}", first)
    after_feedback(reviews, github, pull, {"wanted": ""})
    reviews.follow()
    assert reviews.files(pull) == ["export", "wanted"]


def test_work_on_top_of_a_removed_commit_waits_for_a_person(reviews, shop, github):
    pull = reviews.opened()
    first = github.head_of(pull)
    after_feedback(reviews, github, pull, {"unwanted": ""})
    after_feedback(reviews, github, pull, {"wanted": ""})
    github.git("update-ref", f"refs/heads/{pull['branch']}", first)
    ended = reviews.follow()
    assert (ended["reason"], github.head_of(pull)) == ("command_error", first)

    assert shop.project.paste(ended["content"].partition("there again: ")[2]).status == 0
    reviews.answer("again")
    reviews.follow()
    assert reviews.files(pull) == ["export", "wanted"]
    assert github.git("rev-parse", f"{pull['branch']}^@") == first


def test_a_conflict_is_left_open_and_its_resolution_keeps_both_parents(reviews, shop, github):
    pull = reviews.opened({"app.txt": f"ours\n{LINES}"})
    first, base = github.head_of(pull), github.push("main", {"app.txt": f"theirs\n{LINES}"})
    assert reviews.follow()["verdict"] == "conflict"
    assert "<<<<<<<" in (shop.worktree(1) / "app.txt").read_text()
    assert "- app.txt: it has conflict markers" in reviews.work(1, {"app.txt": f"both\n{LINES}"})
    reviews.follow()
    assert github.git("rev-parse", f"{pull['branch']}^@").split() == [first, base]
    assert reviews.files(pull) == ["app.txt"]


def test_markers_are_never_pushed(reviews, github):
    pull = reviews.opened({"app.txt": "ours\n"})
    first = github.head_of(pull)
    github.push("main", {"app.txt": "theirs\n"})
    reviews.follow()
    reviews.work(1, {})
    assert (reviews.follow()["verdict"], github.head_of(pull)) == ("conflict", first)


def test_a_merge_into_another_base_lands_the_task_there(reviews, shop, github):
    github.git("branch", "staging", "main")
    (pull := reviews.opened())["base"] = "staging"
    merged = github.merge(pull)
    assert reviews.follow()["detail"].endswith(f"merged into origin/staging, as {merged[:12]}")
    assert shop.project.history()["base"] == "staging"


def test_a_conflict_with_a_new_base_goes_to_an_agent(reviews, github):
    github.git("branch", "staging", "main")
    (pull := reviews.opened({"app.txt": "ours\n"}))["base"] = "staging"
    first, base = github.head_of(pull), github.push("staging", {"app.txt": "theirs\n"})
    assert reviews.follow()["verdict"] == "conflict"
    reviews.work(1, {"app.txt": "both\n"})
    reviews.follow()
    assert github.git("rev-parse", f"{pull['branch']}^@").split() == [first, base]


def test_it_goes_on_when_its_old_base_is_merged_and_deleted(reviews, github):
    github.git("branch", "release", "main")
    released = github.push("release", {"notes": ""})
    pull = reviews.opened(None, "--base", "release")
    after_feedback(reviews, github, pull, {"more": ""})
    github.git("update-ref", "refs/heads/main", released)
    github.git("branch", "-D", "release")
    pull["base"] = "main"
    assert reviews.follow()["state"] == "running"
    assert reviews.files(pull) == ["export", "more"]


@pytest.mark.parametrize("base", ["main", "staging"])
def test_a_new_base_that_lacks_what_it_is_built_on_waits_for_a_person(reviews, shop, github, base):
    github.git("branch", "staging", "main")
    github.push("main", {"newer": ""})
    (pull := reviews.opened())["base"] = "staging"
    assert "its base was changed to staging" in reviews.follow()["detail"]

    pull["base"] = base
    if base == "staging":  # they rebase it
        github.git("branch", "-f", pull["branch"], "staging")
        github.push(pull["branch"], {"export": "first\n"})
    reviews.answer("again")
    after_feedback(reviews, github, pull, {"more": ""})
    assert (reviews.follow()["state"], shop.project.history()["base"]) == ("running", base)
    assert github.git("diff", "--name-only", base, pull["branch"]).split() == ["export", "more"]


def finished_first(reviews, github):
    github.checks["*"] = {"test": "SUCCESS"}
    assert reviews.follow(reviews.task({"a": "1\n"}, "--set", "until=checks"))["verdict"] == "pass"
    return github.pulls[0]


def test_a_dependent_carries_and_names_an_unmerged_predecessor_and_needs_no_agent_after_its_squash(
    reviews, github
):
    first = finished_first(reviews, github)
    second = reviews.opened({"a": "2\n", "b": ""}, "--after", "1", task="Add more")
    assert (second["base"], reviews.commits(second)) == ("main", ["Add CSV export", "Add more"])
    assert first["url"] in second["body"]
    github.merge(first)
    assert reviews.follow(2)["state"] == "running"
    assert github.git("diff", f"main...{second['branch']}", "--", "a").endswith("-1\n+2")


def test_a_dependent_keeps_an_unmerged_predecessor_when_it_resolves_a_conflict(reviews, github):
    finished_first(reviews, github)
    second = reviews.opened({"b": "ours\n"}, "--after", "1", task="Add more")
    github.push("main", {"b": "theirs\n"})
    assert reviews.follow(2)["verdict"] == "conflict"
    reviews.work(2, {"b": "both\n"})
    reviews.follow(2)
    assert reviews.files(second) == ["a", "b"]


def test_a_predecessor_that_was_merged_meanwhile_is_not_carried(reviews, shop, github):
    first = finished_first(reviews, github)
    id = reviews.task({"b": ""}, "--after", "1", task="Add more")
    merged = github.merge(first)
    reviews.follow(id)
    assert github.git("rev-parse", f"{github.pulls[1]['branch']}^@") == merged
    assert first["url"] not in github.pulls[1]["body"]
    assert shop.project.history(1)["landed_commit"] == merged


def test_a_predecessor_that_was_merged_into_another_base_keeps_its_work_in_ours(
    reviews, shop, github
):
    github.git("branch", "staging", "main")
    (first := finished_first(reviews, github))["base"] = "staging"
    id = reviews.task({"b": ""}, "--after", "1", task="Add more")
    github.merge(first)
    github.push("main", {"theirs": ""})
    reviews.follow(id)
    assert shop.project.history(1)["base"] == "staging"
    assert reviews.files(github.pulls[1]) == ["a", "b"]


def test_work_of_a_predecessor_that_has_no_pull_request_is_not_published(reviews, shop, github):
    shop.task({"a": ""})
    id = reviews.task({"b": ""}, "--after", "1")
    assert "work of task 1, which is in no pull request" in reviews.follow(id)["detail"]
    assert github.pulls == []


def test_a_task_with_a_pull_request_is_never_ready_to_land(reviews, shop, github):
    pull = finished_first(reviews, github)
    assert shop.project.history()["landing"] is None
    shown = shop.project.run("status").out
    assert ("Ready to land" in shown, pull["url"] in shown) == (False, True)
    assert shop.land_all("--all", "--check", "true") == []
    assert shop.blocked(1, "--check", "true") == "it has a pull request"
