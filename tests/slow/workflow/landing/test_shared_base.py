"""Landing on a remote's branch, which others push to as well."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.slow.workflow.landing.test_kills import DIE, at, start_with_git, was_killed
from tests.support.landing import CHECK, SHIP, put
from tests.support.programs import eventually
from tests.support.project import finish
from tests.support.queue import VERIFIED, counted, results, runs

pytestmark = [
    pytest.mark.each_git,
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


class Team:
    """A bare remote that logs where its branch has pointed, and a colleague's clone of it."""

    def __init__(self, shop):
        self.shop, self.bare = shop, shop.root.with_name("shop.git")
        shop.git("clone", "-q", "--bare", ".", self.bare)
        self.git("config", "core.logAllRefUpdates", "true")
        shop.git("remote", "add", "origin", "../shop.git")
        self.colleague = self.clone("colleague")
        shop.project.configure_mine("landing: {push: origin}")

    def clone(self, name):
        self.shop.git("clone", "-q", self.bare, path := self.bare.with_name(name))
        return path

    def git(self, *arguments):
        return self.shop.git(*arguments, cwd=self.bare)

    def tip(self):
        return self.git("rev-parse", "main")

    def files(self):
        return set(self.git("ls-tree", "--name-only", "main").split()) - {
            ".gitignore",
            "app.txt",
            "notes.txt",
        }

    def tasks(self):
        return self.git(
            "log", "--reverse", "--format=%(trailers:key=Task,valueonly)", "main"
        ).split()

    def by_hand(self, script):
        """A shell command by which the colleague commits what the script writes, and pushes."""
        push = "until git pull -q --rebase && git push -q; do :; done"
        commit = "git add -A; git commit -qm Theirs"
        return f"(cd {self.colleague}; git pull -q; {script}; {commit}; {push})"

    def push(self, script):
        subprocess.run(self.by_hand(script), shell=True, check=True, capture_output=True)
        return self.tip()

    def hook(self, name, script):
        self.shop.project.write(self.bare / "hooks" / name, f"#!/bin/sh\n{script}").chmod(0o755)


@pytest.fixture
def team(shop):
    return Team(shop)


def land(shop, *arguments):
    [landing] = shop.land_all(*arguments)
    return landing


def test_worktrees_start_from_the_remote_and_the_local_branch_follows_a_landing(
    team, shop, each_database
):
    team.push("touch first")
    shop.task({"a": ""})
    assert (shop.worktree(1) / "first").exists()
    team.push("touch second")
    shop.task({"b": ""}, "--prepare", "test -e second")
    put(shop.root, {"notes.txt": "the user's\n"})
    assert results(shop.land_all("--all", "--check", counted())) == {1: "landed", 2: "landed"}
    assert (team.files(), runs()) == ({"first", "second", "a", "b"}, [*runs()[:1], team.tip()])
    assert (shop.tip(), shop.status()) == (team.tip(), "M notes.txt")
    assert "It landed on origin/main" in shop.project.run("status").out


@pytest.mark.parametrize("by_flag", [False, True])
def test_the_users_unpushed_commits_and_tags_stay_theirs(team, shop, by_flag):
    mine = shop.commit({"private": ""})
    shop.git("tag", "-a", "-m", "Mine", "private-tag", "main~1")
    shop.git("config", "push.followTags", "true")
    if by_flag:  # so the worktree starts from the user's own branch
        shop.project.configure_mine("")
    shop.task({"a": ""})
    assert land(shop, 1, *["--push", "origin"] * by_flag)["remote"] == "origin"
    assert (team.files(), team.git("tag"), shop.tip()) == ({"a"}, "", mine)
    assert [each["path"] for each in shop.project.ok("diff", 1)["files"]] == ["a"]
    assert shop.project.ok("prune")["implementations"][0]["branch"]


def test_a_merge_commit_that_would_publish_them_is_blocked(team, shop):
    shop.keep_history("merge")
    shop.commit({"private": ""})
    shop.task({"a": ""})
    assert "which you have not pushed" in shop.blocked(1, "--push", "origin")
    assert team.files() == set()


def test_nothing_is_pushed_once_the_setting_is_gone(team, shop):
    shop.task({"a": ""})
    shop.project.configure_mine("")
    shop.land(1)
    assert team.files() == set()


def test_uncommitted_work_stops_only_the_local_branch(team, shop):
    shop.task({"notes.txt": "the task's\n"})
    put(shop.root, {"notes.txt": "the user's\n"})
    before = shop.tip()
    assert land(shop, 1)["commit"] == team.tip()
    assert (shop.tip(), (shop.root / "notes.txt").read_text()) == (before, "the user's\n")


def test_if_someone_pushes_first_it_is_built_and_checked_again(team, shop):
    shop.task({"left": ""})
    shop.task({"a": ""})
    once = f'if mkdir "$HOME/pushed"; then {team.by_hand("touch right")}; fi'
    shop.project.configure_mine("landing: {push: origin, batch: 1}")
    landings = shop.land_all("--all", "--check", f"{once}\n{CHECK}")
    assert (results(landings), team.files()) == ({1: "check_failed", 2: "landed"}, {"right", "a"})


def test_it_gives_up_when_someone_pushes_under_five_checks(team, shop):
    shop.task({"a": ""})
    landing = land(shop, 1, "--check", team.by_hand("echo more >> theirs"))
    assert landing["detail"] == "someone else moved origin/main under the check, 5 times in a row"


def test_a_refused_push_blocks_only_the_task_that_it_is_for(team, shop):
    refuse = "if git cat-file -e $new:large 2> /dev/null; then echo It is too large; exit 1; fi"
    team.hook("pre-receive", f"read old new ref; {refuse}")
    for name in ("a", "large", "b"):
        shop.task({name: ""})
    landings = shop.land_all("--all")
    assert results(landings) == {1: "landed", 2: "blocked", 3: "landed"}
    assert "origin refused the push to main" in landings[1]["detail"]
    assert "It is too large" in landings[1]["detail"]


def test_the_pre_push_hook_sees_the_tested_commit_and_its_refusal_goes_to_an_agent(team, shop):
    shop.hook("pre-push", "test -e tool.log || exit 0; ! grep -H untidy a")
    shop.task({"a": "untidy"}, "--prepare", "touch tool.log", map=SHIP)
    ended = shop.gate(1)
    assert (ended["verdict"], "a:untidy" in ended["content"], team.files()) == ("fail", True, set())


def test_a_remote_that_cannot_be_reached_blocks_and_says_so(team, shop):
    shop.task({"a": ""})
    team.bare.rename(team.bare.with_name("away"))
    assert shop.blocked(1).startswith("origin/main can't be fetched")
    assert "no remote 'other'" in shop.blocked(1, "--push", "other")


def test_a_conflict_with_the_remote_is_left_open_and_then_lands(team, shop):
    shop.task({"notes.txt": "ours\n"})
    team.push("echo theirs > notes.txt")
    assert shop.land(1, gives="conflict")["detail"] == "it conflicts with origin/main"
    put(shop.worktree(1), {"notes.txt": "both\n"})
    shop.land(1)
    assert (team.git("show", "main:notes.txt"), team.tasks()) == ("both", ["1"])


def test_verify_tests_on_the_remote_as_it_is_now_and_status_says_that_it_is_red(team, shop):
    shop.task({"a": ""}, map=VERIFIED)
    team.push("touch broken")
    assert shop.gate(1)["cause"] == "base_red"
    [red] = shop.project.ok("status")["red_bases"]
    assert (red["base"], red["is_red"], red["stopped"]) == ("origin/main", True, [1])


def test_a_revert_is_pushed_and_one_by_a_colleague_is_noticed(team, shop):
    shop.task({"a": ""}), shop.task({"b": ""}), shop.task({"c": ""})
    shop.land(1), shop.land(2)
    assert shop.project.ok("revert", 1)["implementations"][0]["commit"] == team.tip()
    landed = shop.project.history(2)["landed_commit"]
    team.push(f"git revert --no-edit {landed}; touch theirs")
    shop.commit({"private": ""})
    shop.land(3)
    assert (team.files(), shop.project.history(2)["landing"]) == ({"theirs", "c"}, "reverted")


def test_a_cancel_counts_until_the_push_begins_and_never_waits_for_it(team, shop):
    cancel = (
        f"(cd {shop.root}; env -i HOME=$HOME PATH=$PATH OS_SDLC_LOCK_TIMEOUT=1 os-sdlc cancel %d)"
    )
    shop.task({"a": ""}, "--set", f"check={cancel % 1}", map=SHIP)
    shop.gate(1)
    assert team.files() == set()
    team.hook("pre-receive", cancel % 2)
    shop.task({"b": ""}, map=SHIP)
    shop.gate(2)
    task = shop.project.history(2)
    assert (task["implementation_state"], task["landed_commit"]) == ("cancelled", team.tip())


@pytest.mark.parametrize("when", [DIE, f'git "$@"; {DIE}', 'git "$@"; exit 128'])
def test_after_a_kill_or_a_lost_answer_the_remote_says_whether_it_landed(
    team, shop, tmp_path, when
):
    shop.task({"a": ""}), shop.task({"b": ""})
    child = start_with_git(tmp_path, at('*" push "*', when), ("land", "--all"))
    assert was_killed(child) == ("kill" in when)
    team.push("echo changed > a" if when != DIE else "touch theirs")
    assert set(results(shop.land_all(1, 2)).values()) == {"landed"}
    assert team.tasks() == ["1", "2"]
    commits = [shop.project.history(id)["landed_commit"] for id in (1, 2)]
    assert commits == team.git("log", "--reverse", "--grep=Task:", "--format=%H", "main").split()
    assert shop.git("merge-base", commits[1], "main") == commits[1]


NIGHT = f"""
nodes:
  work: {{edges: {{done: land}}}}
  land: {{land: '{counted("true").replace(chr(10), "; ")}', edges: {{pass: complete}}}}
"""


def test_two_clones_land_twenty_tasks_while_someone_pushes_and_one_is_killed_at_its_push(
    team, shop
):
    clones, map = [team.clone("one"), team.clone("two")], shop.project.write("../map.yaml", NIGHT)
    agent = 'touch "${OS_SDLC_TASK}"; echo Did it.; echo "verdict: done"'
    team.git("config", "receive.denyNonFastForwards", "true")
    # The first clone's runner dies just before the remote takes one push, and just after another.
    die = """
        test -n "$IS_DOOMED" && test -e "$HOME/pid" && mkdir "$HOME/killed-${0##*/}" || exit 0
        kill -9 $(cat "$HOME/pid"); rm "$HOME/pid"; test "${0##*/}" = post-receive
    """
    for name in ("pre-receive", "post-receive"):
        team.hook(name, die)

    def call(clone, *arguments):
        return shop.project.call(*arguments, cwd=clone)

    def night(clone):
        tasks = "".join(f"- {{key: {clone.name}{n}, task: {clone.name}{n}}}\n" for n in range(10))
        backlog = shop.project.write(f"../{clone.name}.yaml", tasks)
        assert call(clone, "start", "--backlog", backlog, "--map", map).status == 0
        for _ in range(8):
            doomed = clone.name == "one" and not (Path.home() / "killed-post-receive").exists()
            run = ("run", "--jobs", 3, "--agent-command", agent)
            runner = shop.project.spawn(*run, cwd=clone, env={"IS_DOOMED": "1" * doomed})
            if doomed:
                (Path.home() / "pid").write_text(str(runner.pid))
            finish(runner, 300)
            rows = call(clone, "status", "--json").json["implementations"]
            if all(row["landing"] == "landed" and row["action"] == "complete" for row in rows):
                return rows
            if failed := [row["implementation_id"] for row in rows if row["action"] == "failed"]:
                call(clone, "resume", *failed)
        raise AssertionError(call(clone, "status").out)

    with ThreadPoolExecutor(2) as pool:
        nights, by_hand = [pool.submit(night, each) for each in clones], []
        while len(by_hand) < 4 and not all(each.done() for each in nights):
            seen = team.tip()
            eventually(lambda: team.tip() != seen or all(it.done() for it in nights), 300)  # noqa: B023
            team.push(f"touch theirs{len(by_hand)}")
            by_hand.append(shop.git("rev-parse", "HEAD", cwd=team.colleague))
        rows = [row for each in nights for row in each.result()]

    keys = sorted(row["key"] for row in rows)
    assert (len(keys), sorted(team.tasks())) == (20, keys)
    assert team.files() == {*keys, *(f"theirs{n}" for n in range(len(by_hand)))}
    assert {row["landed_commit"] for row in rows} <= set(team.git("rev-list", "main").split())
    assert set(team.git("log", "--walk-reflogs", "--format=%H", "main").split()) <= {
        *runs(),
        *by_hand,
    }
    assert by_hand and (Path.home() / "killed-post-receive").exists()


def test_nothing_is_pushed_without_a_predecessor_that_landed_only_here(shop, team):
    shop.project.configure_mine("{}")
    first = shop.task({"a": ""})
    second = shop.task({"b": ""}, "--after", first)
    shop.land(first)
    ended = shop.land_all(first, second, "--push", "origin")
    assert (results(ended), team.files()) == ({first: "blocked", second: "blocked"}, set())
    shop.git("push", "-q", "origin", "main")
    ended = shop.land_all(first, second, "--push", "origin")
    assert (set(results(ended).values()), team.files()) == ({"landed"}, {"a", "b"})
