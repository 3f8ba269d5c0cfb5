"""What is checked, shown and landed is the task's whole work, and what is missing is said."""

import re
from pathlib import Path

import pytest

from tests.support.landing import REFUSES_A, SHIP, WORK, put
from tests.support.project import Project


def changed(project, id):
    return [each["path"] for each in project.ok("diff", id)["files"]]


def command_in(remedy):
    return re.search(r"(git|os-sdlc) .*", remedy)[0]


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_overlooks_gives_no_false_green(shop, project, mark):
    id = shop.task({"a": "", "notes.txt": "mended\n"}, "--set", "check=grep mended notes.txt")
    shop.git("update-index", mark, "notes.txt", cwd=shop.worktree(id))
    blocked = shop.land(id, gives="blocked")
    assert "notes.txt" in blocked["detail"]
    assert project.paste(command_in(blocked["remedy"])).status == 0
    shop.land(id)
    assert shop.git("show", "main:notes.txt") == "mended"


def test_what_the_landings_check_writes_is_thrown_away(shop):
    shop.land(id := shop.task({"a": ""}), "--check", "touch new.txt ignored.log")
    for checkout in (shop.root, shop.worktree(id)):
        assert not {"new.txt", "ignored.log"} & {each.name for each in checkout.iterdir()}


def test_a_byproduct_is_named_even_if_the_task_changed_nothing_else(shop):
    detail = shop.land(shop.task({}, "--prepare", "touch made"), gives="nothing")["detail"]
    assert detail.endswith("left out, as by-products or noise: made")


def test_one_that_an_agent_has_edited_is_its_work(shop):
    shop.land(shop.task({"made": "by hand"}, "--prepare", "touch made"))
    assert shop.git("show", "main:made") == "by hand"


def test_a_merge_strategy_in_the_settings_drops_nothing(shop):
    shop.git("config", "pull.twohead", "ours")
    first = shop.task({"a": ""})
    shop.commit({"by-hand": ""})
    second = shop.task({"b": ""}, "--after", first)
    assert (shop.worktree(second) / "a").exists()
    shop.land_all(first, second)
    assert shop.files() >= {"a", "b", "by-hand"}


def test_the_remedy_for_a_reopened_predecessor_is_not_to_land_it(shop, project):
    first = shop.task({"a": ""})
    second = shop.task({"b": ""}, "--after", first)
    project.ok("resume", first, "--at", "work")
    assert project.paste(command_in(shop.land(second, gives="blocked")["remedy"])).status == 0


@pytest.mark.parametrize(("agent", "lands"), [("programmer", True), ("reviewer", False)])
def test_a_check_does_not_claim_what_an_agent_beside_it_may_have_written(
    shop, project, agent, lands
):
    map = f"""
    vars: {{check: touch new}}
    nodes:
      both:
        parallel: {{test: {{run: '${{check}}'}}, other: {{agent: {agent}}}}}
        edges: {{pass: complete}}
    """
    id = project.start(map, "--worktree")
    steps = {each["node"]: each["dispatch_id"] for each in project.steps(id)}
    project.ok("gate", "--dispatch", steps["both.test"])
    project.stop(steps["both.other"], "pass")
    assert changed(project, id) == ["new"] * lands


def test_a_branch_that_is_checked_out_again_is_made_ready_for_its_check(shop, project):
    shop.commit({".worktreeinclude": ".env\n"})
    put(shop.root, {".env": ""})
    check = "check=test -e .env && test -e ready"
    id = shop.task({"a": ""}, "--prepare", "touch ready", "--set", check)
    shop.land(id, *REFUSES_A, gives="check_failed")
    project.ok("release", id)
    assert project.paste(command_in(shop.land(id, gives="blocked")["remedy"])).status == 0
    assert shop.files() & {"a", "ready", ".env"} == {"a"}


def test_the_base_that_is_suggested_exists(shop, project):
    id = shop.task({"a": ""})
    shop.git("branch", "-m", "trunk")
    [blocked] = shop.land_all(id)
    assert project.paste(command_in(blocked["remedy"])).status == 0
    assert "a" in shop.files("trunk")


@pytest.mark.parametrize("how", ["--ff-only", "--no-ff", "--squash"])
@pytest.mark.parametrize("last", [{}, {"b": "b"}], ids=["a merge", "a commit"])
def test_the_diff_of_a_task_that_was_merged_by_hand(shop, project, how, last):
    id = shop.task({"a": "a"})
    shop.commit({"theirs": ""})
    for files in ({}, last):
        put(shop.worktree(id), files)
        shop.land(id, *REFUSES_A, gives="check_failed")
    shop.git("merge", how, "-m", "By hand", project.history(id)["branch"])
    if how == "--squash":
        shop.git("commit", "-m", "By hand")
    else:
        assert changed(project, id) == ["a", *last]
    shop.land(id)
    assert changed(project, id) == ["a", *last]
    project.ok("prune")
    assert changed(project, id) == ["a", *last]


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_the_list_of_included_files_may_have_other_line_ends(shop, end):
    put(shop.root, {".worktreeinclude": f"\ufeff.env{end}*.log{end}", ".env": "", "a.log": ""})
    worktree = shop.worktree(shop.task({}))
    assert {".env", "a.log"} <= {each.name for each in worktree.iterdir()}


@pytest.mark.parametrize(("base", "warns"), [("other", True), ("main", False)])
def test_a_predecessor_that_landed_elsewhere_gets_a_warning(shop, project, base, warns):
    shop.git("branch", "other")
    shop.land(first := shop.task({"a": ""}))
    prepared = shop.gate(project.start(WORK, "--after", first, "--base", base))
    assert ("begins without that work" in (prepared["detail"] or "")) == warns


def test_so_does_a_task_that_has_no_worktree_to_merge_one_into(shop, project):
    start = ("start", "Go on", "--after", shop.task({"a": ""}))
    assert "its work is not in" in project.run(*start).err
    assert project.run(*start, "--worktree").err == ""


def test_a_planned_worktree_moves_only_to_a_repository_that_has_its_base(shop, project, tmp_path):
    other = Project(tmp_path / "other")
    other.git("branch", "-m", "trunk")
    id = project.start(WORK, "--prepare", "true")
    refusal = project.error("resume", id, "--dir", other.root)
    assert refusal["code"] == "unknown_base"
    assert project.paste(command_in(refusal["remedy"])).status == 0
    project.ok("resume", id, "--dir", other.root)
    shop.work(id, {"a": ""})
    project.ok("land", id)
    assert other.git("ls-tree", "--name-only", "main") == "a"


def test_a_late_handoff_is_accepted_into_a_restored_and_prepared_worktree(shop, project):
    map = WORK.replace("done: complete", "done: test")
    map += "  test: {run: test -e ready, edges: {pass: complete}}\n"
    shop.gate(id := project.start(map, "--prepare", "touch ready"))
    late = project.steps(id)[0]["dispatch_id"]
    project.advance(hours=1)
    project.run("subagent-stop", late, "--verdict", "done", "--content", "Late.")
    project.ok("release", id)
    project.ok("resume", id, "--accept", late)
    ended = [shop.gate(id) for _ in range(2)]
    assert [(each["node"], each["verdict"]) for each in ended] == [
        ("prepare", "pass"),
        ("test", "pass"),
    ]


def test_prune_keeps_a_branch_that_is_checked_out_elsewhere(shop, project):
    shop.land(id := shop.task({"a": ""}))
    shop.git("switch", "--ignore-other-worktrees", branch := project.history(id)["branch"])
    before = shop.tip(branch)
    [pruned] = project.ok("prune")["implementations"]
    assert (pruned["branch"], pruned["kept"]) == (None, f"{branch} is checked out in {shop.root}")
    assert shop.tip(branch) == before


def test_a_landing_that_ran_no_check_has_a_log_that_says_why(shop, project):
    shop.gate(id := shop.task({".claude/settings.json": "{}"}, map=SHIP))
    [(log,)] = project.sql("SELECT log_path FROM dispatches WHERE node = 'land'")
    assert "protected: it changes settings" in Path(log).read_text()
    assert project.history(id)["landed_commit"] is None


@pytest.mark.each_git
@pytest.mark.parametrize(
    ("taking", "afterwards", "on_the_base"),
    [
        ("merge main", "status", {"theirs"}),
        ("rebase main", "commit --amend -m Reworded", {"theirs"}),
        ("merge main", "reset --hard HEAD^", set()),
        ("reset --hard main", "reset --hard HEAD^", set()),
    ],
)
def test_a_base_that_was_taken_with_no_merge_commit_is_not_its_own_work(
    shop, project, taking, afterwards, on_the_base
):
    id = shop.task({"own": ""})
    shop.commit({"theirs": ""})
    shop.git(*taking.split(), cwd=shop.worktree(id))
    shop.git(*afterwards.split())
    assert changed(project, id) == ["own"]
    shop.land(id)
    assert shop.files() & {"own", "theirs"} == {"own", *on_the_base}


def test_a_task_that_only_took_its_base_has_nothing_to_land(shop, project):
    id = shop.task({})
    shop.commit({"theirs": ""})
    shop.git("merge", "main", cwd=shop.worktree(id))
    assert changed(project, id) == []
    shop.land(id, gives="nothing")


def test_a_fast_forward_to_another_branch_is_its_own_work_even_once_the_base_has_it(shop, project):
    id = shop.task({})
    shop.git("switch", "--create", "side")
    shop.commit({"own": ""})
    shop.git("switch", "main")
    shop.git("merge", "side", cwd=shop.worktree(id))
    assert changed(project, id) == ["own"]
    shop.git("merge", "side")
    assert changed(project, id) == ["own"]
