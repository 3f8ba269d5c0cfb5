"""`land`: each result, and each reason to be blocked."""

import os
import subprocess

import pytest

from tests.support.landing import LINES, REFUSES_A, SHIP, WORK, put
from tests.support.project import Project
from tests.support.released import FORMATS, Release

NO_CHECK = WORK.replace("check:", "other:")


@pytest.mark.parametrize("history", [None, "merge"])
def test_it_lands_as_one_commit_on_the_base(shop, project, each_database, history):
    if history:
        shop.keep_history(history)
    id = shop.task({"new.txt": "new\n", "notes.txt": None}, task="# Add CSV\n\nAnd more.")
    base = shop.commit({"other.txt": "other\n"})
    landing = shop.land(id)
    assert (landing["commit"], landing["base"], landing["conflicts"]) == (shop.tip(), "main", [])
    assert shop.git("log", "-1", "--format=%B") == f"# Add CSV\n\nAnd more.\n\nTask: {id}"
    work = shop.tip(project.history(id)["branch"])
    assert shop.parents() == ([base, work] if history else [base])
    assert "new.txt" in shop.files(work)
    assert shop.files() == {".gitignore", "app.txt", "new.txt", "other.txt"}
    assert shop.status() == shop.status(shop.worktree(id)) == ""
    assert project.history(id)["landed_commit"] == landing["commit"]
    shop.commit({"later.txt": ""})
    assert shop.land(id)["commit"] == landing["commit"]
    assert [each["source"] for each in shop.events(id, "landed")] == ["person"]


def test_a_task_that_changed_nothing(shop):
    id = shop.task({"out.log": "ignored"})
    shop.commit({"other.txt": ""})
    assert shop.land(id, gives="nothing")["commit"] is None
    assert shop.land_all("--all") == []


def test_work_that_was_undone_after_a_merge_is_nothing(shop):
    id = shop.task({"broken": ""})
    shop.commit({"other.txt": ""})
    shop.land(id, gives="check_failed")
    put(shop.worktree(id), {"broken": None})
    shop.land(id, gives="nothing")


@pytest.fixture(params=["--bare", "--separate-git-dir=../store", "--sparse"])
def clone(request, shop, tmp_path, monkeypatch):
    """A checkout with another layout, as the current directory."""
    layout = request.param
    shop.commit({"far/away": "", ".worktreeinclude": ".env\n"})
    (tmp_path / "other").mkdir()
    clone = tmp_path / "other/clone"
    shop.git("clone", layout.replace("..", str(tmp_path)), shop.root, clone)
    if layout == "--bare":
        shop.git("worktree", "add", "../checkout", "main", cwd=clone)
        clone = clone.with_name("checkout")
    monkeypatch.chdir(clone)
    return clone


def test_settings_and_secrets_count_in_every_layout(project, clone):
    secret = "KEY=0123456789abcdefghij\n"
    put(clone, {".env": secret})
    project.ok("init")
    with open(clone / ".os-sdlc/config.yaml", "a") as settings:
        settings.write("worktree: true\nlanding: {protect: [guarded]}\n")
    for files in ({"leak": secret}, {"guarded": ""}, {"a": ""}):
        [step] = project.steps(project.start(WORK))
        put(step["directory"], files)
        project.stop(step["dispatch_id"])
    landings = project.run("land", "--all", "--check", "test -e .env", "--json").json
    found = {
        each["implementation_id"]: (each["result"], [it["kind"] for it in each["concerns"]])
        for each in landings["implementations"]
    }
    assert found == {1: ("blocked", ["secret"]), 2: ("blocked", ["protected"]), 3: ("landed", [])}
    assert "0123456789" not in str(project.ok("diff", 1))


def test_other_layouts_of_a_repository(shop, project, clone):
    [step] = project.steps(project.start(WORK, "--worktree"))
    put(step["directory"], {"a": "", os.fsdecode(b"caf\xe9\n"): ""})
    project.stop(step["dispatch_id"])
    assert project.ok("land", "--all")["implementations"][0]["result"] == "landed"
    assert ((clone / "a").exists(), shop.status(clone)) == (True, "")
    assert "far/away" in shop.git("ls-files", cwd=clone)


def test_the_message_is_the_persons(shop):
    shop.land(shop.task({"a": ""}), "--message", "Ship it\n\n# Really")
    assert shop.git("log", "-1", "--format=%B") == "Ship it\n\n# Really\n\nTask: 1"


@pytest.mark.parametrize("how", ["--no-ff", "--ff-only", "--squash"])
def test_work_that_was_merged_by_hand_has_landed(shop, project, how):
    id = shop.task({"a": ""})
    shop.git("add", "-A", cwd=shop.worktree(id))
    shop.git("commit", "-m", "Mine", cwd=shop.worktree(id))
    shop.git("merge", how, project.history(id)["branch"])
    if how == "--squash":
        shop.git("commit", "-m", "Squashed")
    merged = shop.tip()
    later = shop.commit({"b": ""})
    assert (shop.land(id)["commit"], shop.tip()) == (merged, later)


class TestTheCheck:
    def test_two_that_pass_alone_fail_together(self, shop):
        ids = [shop.task({name: ""}) for name in ("left", "right", "other")]
        landings = shop.land_all("--all")
        assert [each["result"] for each in landings] == ["landed", "check_failed", "landed"]
        assert os.path.exists(landings[1]["log"])
        put(shop.worktree(ids[1]), {"right": None, "middle": ""})
        shop.land(ids[1])

    def test_with_none_land_refuses(self, shop, project):
        id = shop.task({"a": ""}, map=NO_CHECK)
        assert project.error("land", id)["code"] == "no_check"
        assert project.run("land", id, "--check", " ").status == 2
        other = shop.task({"b": ""})
        assert [each["result"] for each in shop.land_all(id, other)] == ["blocked", "landed"]
        shop.land(id, "--check", "test -e a")

    def test_one_that_changes_a_tracked_file_fails_and_its_change_never_lands(self, shop):
        id = shop.task({"a": "mine\n"})
        tidy = "if test -e a; then echo tidy > a; rm app.txt; fi"
        failed = shop.land(id, "--check", tidy, gives="check_failed")
        assert failed["detail"].endswith("must only test them: a, app.txt")
        assert (failed["set_aside"], shop.status(shop.worktree(id))) == (None, "")
        shop.land(id)
        assert (shop.git("show", "main:a"), "app.txt" in shop.files()) == ("mine", True)

    def test_what_it_made_is_never_committed(self, shop):
        id = shop.task({"a": ""})
        made = "mkdir out; touch out/report run.log taken; ! test -e a"
        shop.land(id, "--check", made, gives="check_failed")
        put(shop.worktree(id), {".gitignore": "", "out/mine": ""})
        shop.git("add", "-A", cwd=shop.worktree(id))
        shop.commit({"taken": "the base's\n"})
        shop.land(id)
        assert shop.files() - {".gitignore", "app.txt", "notes.txt"} == {"a", "out/mine", "taken"}

    def test_it_runs_in_the_tasks_subfolder(self, shop):
        shop.commit({"api/main.py": ""})
        id = shop.task({"api/new.py": "", "top.txt": ""}, "--dir", "api")
        shop.land(id, "--check", "test -e new.py")
        assert "top.txt" in shop.files()

    def test_it_runs_again_if_the_base_moved_meanwhile(self, shop):
        id = shop.task({"left": ""})
        by_hand = f"cd {shop.root} && touch right && git add right && git commit -qm Right"
        check = f"if test -e right; then ! test -e left; else {by_hand}; fi"
        [landing] = shop.land_all(id, "--check", check)
        assert landing["result"] == "check_failed"
        assert "left" not in shop.files()

    def test_prepare_runs_once_for_each_check_and_on_what_would_land(self, shop, tmp_path):
        prepare = f"echo >> {tmp_path}/runs; cp notes.txt installed"
        first, second = (shop.task({name: ""}, "--prepare", prepare) for name in "ab")
        (runs := tmp_path / "runs").write_text("")
        shop.land(first)
        assert runs.read_text() == "\n"
        shop.commit({"notes.txt": "newer\n"})
        shop.land(second, "--check", "cmp notes.txt installed")
        assert (runs.read_text(), "installed" in shop.files()) == ("\n" * 2, False)

    def test_submodules_follow_the_merge(self, shop, tmp_path):
        library = Project(tmp_path / "library")
        shop.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "lib")
        shop.git("commit", "-m", "Add a library")
        id = shop.task({"app.txt": "task\n"})
        put(shop.root, {"lib/newer": ""})
        shop.git("add", "newer", cwd=shop.root / "lib")
        shop.git("commit", "-m", "Never pushed", cwd=shop.root / "lib")
        shop.git("add", "lib")
        wanted = shop.tip(shop.commit({"app.txt": "base\n"}) + ":lib")
        shop.land(id, gives="conflict")
        put(shop.worktree(id), {"app.txt": "both\n", "lib/newer": "edited"})
        assert "has uncommitted work" in shop.blocked(id)
        put(shop.worktree(id), {"lib/newer": ""})
        shop.land(id, "--check", "test -e lib/newer")
        assert shop.tip("main:lib") == wanted


class TestConflicts:
    @pytest.fixture
    def id(self, shop):
        id = shop.task({"app.txt": "task\n"})
        shop.commit({"app.txt": "base\n"})
        assert shop.land(id, gives="conflict")["conflicts"] == ["app.txt"]
        return id

    def test_mending_the_files_is_enough(self, shop, id):
        shop.land(id, gives="conflict")
        put(shop.worktree(id), {"app.txt": "both\n"})
        shop.commit({"later": ""})
        shop.land(id)
        assert (shop.root / "app.txt").read_text() == "both\n"

    @pytest.mark.parametrize(
        "slip",
        [
            "git add -A",
            "git commit -qam Merged",
            "git reset -q",
            "mv app.txt moved.txt",
            "sed -i.log '/^[<>]/d' app.txt",
        ],
    )
    def test_markers_never_land(self, shop, id, slip):
        subprocess.run(slip, shell=True, cwd=shop.worktree(id), check=True)
        shop.land(id, gives="conflict")
        shop.land(id, gives="conflict")

    def test_markers_that_were_written_on_purpose_land(self, shop):
        shop.land(shop.task({"manual.md": "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n"}))

    @pytest.mark.parametrize("theirs", [b"\0base", None])
    @pytest.mark.parametrize("mend", ["touch f", "rm f", "git add f"])
    def test_one_with_no_markers_stays_until_it_is_touched(self, shop, theirs, mend):
        shop.commit({"f": b"\0old"})
        id = shop.task({"f": b"\0task", "a": ""})
        shop.commit({"f": theirs})
        for _ in range(2):
            assert shop.land(id, gives="conflict")["conflicts"] == ["f"]
        subprocess.run(mend, shell=True, cwd=shop.worktree(id), check=True)
        shop.land(id)
        assert ("f" in shop.files()) == (mend != "rm f")


class TestTheUsersCheckout:
    def test_their_uncommitted_work_stays_as_it_is(self, shop):
        shop.git("config", "merge.autoStash", "true")
        id = shop.task({"app.txt": "task\n", "naïve name/[new]*.txt": ""})
        put(shop.root, {"notes.txt": "staged\n", "new.txt": "", ".env": "secret"})
        shop.git("add", "notes.txt")
        put(shop.root, {"notes.txt": "edited\n"})
        before = shop.status()
        shop.land(id)
        assert (shop.status(), shop.git("show", ":notes.txt")) == (before, "staged")
        assert (shop.root / "app.txt").read_text() == "task\n"

    @pytest.mark.parametrize(
        ("work", "theirs"),
        [
            ({"app.txt": "task\n"}, {"app.txt": LINES + "mine\n"}),
            ({"app.txt": "task\n"}, {"app.txt": None}),
            ({"app.txt": None}, {"app.txt": "mine\n"}),
            ({"new": ""}, {"new": "mine"}),
            ({".gitignore": "", ".env": ""}, {".env": "secret"}),
            ({".gitignore": "", ".env/a": ""}, {".env": "secret"}),
            ({"out": ""}, {"out/deep/a.log": "mine"}),
        ],
    )
    def test_a_file_in_the_way_blocks(self, shop, work, theirs):
        id = shop.task(work)
        put(shop.root, theirs)
        [(path, text)] = theirs.items()
        assert path in shop.blocked(id)
        file = shop.root / path
        assert (file.read_text() if file.exists() else None) == text
        assert not (shop.root / ".git/index.lock").exists()

    def test_a_file_may_become_a_folder_and_back(self, shop):
        shop.commit({"docs/a": ""})
        id = shop.task({"docs/a": None, "notes.txt": None})
        (shop.worktree(id) / "docs").rmdir()
        put(shop.worktree(id), {"docs": "", "notes.txt/a": ""})
        shop.land(id)
        assert shop.status() == ""

    @pytest.mark.parametrize("what", ["merge", "rebase", "cherry-pick"])
    def test_what_they_have_under_way_blocks(self, shop, project, what):
        id = shop.task({"a": ""})
        shop.git("switch", "-c", "side")
        shop.commit({"notes.txt": "side\n"})
        shop.git("switch", "main")
        shop.commit({"notes.txt": "main\n"})
        project.paste(f"git {what} side")
        assert f"a {what} " in shop.blocked(id)
        shop.git(what, "--abort")
        shop.land(id)

    def test_a_lock_of_another_git_is_left_alone(self, shop, monkeypatch):
        monkeypatch.setattr("os_sdlc.worktrees.landing.local_base.PATIENCE_SECONDS", 0)
        id = shop.task({"a": ""})
        put(shop.root, {".git/index.lock": "theirs"})
        assert "another git" in shop.blocked(id)
        assert (shop.root / ".git/index.lock").read_text() == "theirs"

    @pytest.mark.parametrize("elsewhere", [True, False])
    def test_the_base_is_checked_out_elsewhere_or_nowhere(self, shop, tmp_path, elsewhere):
        id = shop.task({"a": ""})
        shop.git("switch", "-c", "side")
        if elsewhere:
            shop.git("worktree", "add", tmp_path / "other", "main")
        shop.land(id)
        assert ("a" in shop.files(), (shop.root / "a").exists()) == (True, False)
        assert not elsewhere or shop.status(tmp_path / "other") == ""


class TestTheUsersGit:
    @pytest.mark.parametrize("history", ["squash", "merge"])
    @pytest.mark.parametrize("hook", ["pre-commit", "prepare-commit-msg", "commit-msg"])
    def test_a_hook_that_refuses_blocks(self, shop, hook, history):
        shop.keep_history(history)
        id = shop.task({"a": ""})
        shop.commit({"b": ""})
        path = shop.hook(hook, "echo Not on a Friday >&2; exit 1")
        for _ in range(2):
            assert "Not on a Friday" in shop.blocked(id)
        path.unlink()
        shop.land(id)

    def test_the_check_sees_what_hooks_put_in_the_commit_and_no_more(self, shop):
        id = shop.task({"a": ""})
        shop.hook("pre-commit", "echo x >> stamp; git add stamp; echo unstaged > a")
        shop.land(id, "--check", "git diff --quiet HEAD && test -e stamp")

    @pytest.mark.parametrize(("history", "commits"), [("squash", 1), ("merge", 2)])
    def test_commits_are_signed_and_a_refusal_to_sign_blocks(self, shop, history, commits):
        shop.keep_history(history)
        id, base = shop.task({"a": ""}), shop.tip()
        signer = shop.hook("signer", "exit 1")
        shop.git("config", "commit.gpgSign", "true")
        shop.git("config", "gpg.program", signer)
        assert "sign" in shop.blocked(id)
        shop.hook("signer", r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo SEAL")
        shop.land(id)
        new = shop.git("rev-list", f"{base}..main").split()
        assert ["gpgsig SEAL" in shop.git("cat-file", "-p", it) for it in new] == [True] * commits

    def test_a_repository_with_no_identity(self, shop, monkeypatch):
        id = shop.task({"a": ""})
        shop.commit({"b": ""})
        shop.git("config", "user.useConfigOnly", "true")
        shop.git("config", "merge.ff", "only")
        for name in [name for name in os.environ if name.endswith(("_NAME", "_EMAIL"))]:
            monkeypatch.delenv(name)
        shop.land(id)
        assert shop.git("log", "-1", "--format=%an %cn") == "os-sdlc os-sdlc"


class TestARewoundBase:
    """What was taken off it never comes back. A merge commit would bring it, and so is blocked."""

    def test_a_squash_takes_only_the_tasks_own_change(self, shop):
        shop.commit({"secret": ""})
        id = shop.task({"a": ""})
        shop.git("reset", "--hard", "HEAD~")
        shop.land(id)
        assert shop.files() & {"a", "secret"} == {"a"}
        shop.git("reset", "--hard", "HEAD~")
        assert "rewound" in shop.blocked(id)

    def test_a_merge_is_blocked_until_the_remedy_is_followed(self, shop, project):
        shop.keep_history("merge")
        shop.commit({"secret": ""})
        id = shop.task({"a": ""})
        shop.git("reset", "--hard", "HEAD~")
        landing = shop.land(id, gives="blocked")
        assert "rewound" in landing["detail"]
        assert project.paste(landing["remedy"].rpartition(": ")[2]).status == 0
        shop.land(id)
        assert shop.files() & {"a", "secret"} == {"a"}
        shop.git("reset", "--hard", "HEAD~")
        assert "rewound" in shop.blocked(id)

    @pytest.mark.parametrize(("history", "result"), [("squash", "landed"), ("merge", "blocked")])
    def test_past_what_a_failed_landing_gave_the_task(self, shop, history, result):
        shop.keep_history(history)
        id = shop.task({"a": ""})
        shop.commit({"secret": ""})
        shop.land(id, *REFUSES_A, gives="check_failed")
        assert (shop.worktree(id) / "secret").exists()
        shop.git("reset", "--hard", "HEAD~")
        assert ("rewound" in shop.land(id, gives=result)["detail"]) == (result == "blocked")
        assert "secret" not in shop.files()

    @pytest.mark.parametrize(("history", "result"), [("squash", "landed"), ("merge", "blocked")])
    def test_past_a_predecessor(self, shop, history, result):
        shop.keep_history(history)
        first = shop.task({"secret": ""})
        second = shop.task({"a": ""}, "--after", first)
        shop.land(first)
        shop.git("reset", "--hard", "HEAD~")
        assert ("rewound" in shop.land(second, gives=result)["detail"]) == (result == "blocked")
        assert "secret" not in shop.files()


class TestWhichTasks:
    def test_one_that_is_not_complete_or_has_no_worktree(self, shop, project):
        assert "not complete" in shop.blocked(project.start(WORK, "--worktree"))
        project.stop(project.begin(WORK))
        assert "no worktree" in shop.blocked(2)
        assert shop.land_all("--all") == []

    def test_a_released_worktree(self, shop, project):
        id = shop.task({"a": ""})
        shop.land(id, *REFUSES_A, gives="check_failed")
        project.ok("release", id)
        remedy = shop.land(id, gives="blocked")["remedy"]
        assert project.paste(remedy.partition(": ")[2]).status == 0
        project.ok("release", id)
        assert shop.land(id)["commit"] == shop.tip()

    def test_predecessors_land_first(self, shop):
        first = shop.task({"app.txt": "first\n"})
        idle = shop.task({}, "--after", first)
        last = shop.task({"app.txt": "first\nlast\n"}, "--after", idle)
        assert shop.blocked(last).endswith(f"task {first}")
        landings = shop.land_all(last, idle, first)
        assert [each["implementation_id"] for each in landings] == [first, idle, last]
        assert [each["result"] for each in landings] == ["landed", "nothing", "landed"]

    def test_all_takes_only_this_repositorys_and_this_machines(
        self, shop, project, tmp_path, monkeypatch
    ):
        monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "shared.db"))
        other = Project(tmp_path / "other")
        project.stop(project.begin(WORK, "--worktree", "--dir", other.root))
        for _ in range(2):
            project.stop(project.begin(WORK, "--worktree"))
        project.sql("UPDATE implementations SET machine = 'far' WHERE id = 2")
        assert [each["implementation_id"] for each in shop.land_all("--all")] == [3]
        assert "machine far" in shop.blocked(2)

    def test_one_from_an_older_ledger(self, shop, project, tmp_path_factory):
        release, ids = Release(FORMATS["0001"], tmp_path_factory.mktemp("release")), (1, 2)
        for command in ("touch a", "test -e app.txt"):
            map = f"nodes: {{work: {{run: {command}, edges: {{pass: complete}}}}}}"
            release.ok("start", "Old", "--worktree", "--map", project.write("../map.yaml", map))
        release.ok("run")
        assert "no base" in shop.blocked(ids[0], "--check", "true")
        assert "no branch mian" in shop.blocked(ids[0], "--check", "true", "--base", "mian")
        landings = shop.land_all("--all", "--check", "true", "--base", "main")
        assert [each["result"] for each in landings] == ["landed", "nothing"]
        assert project.history(ids[0])["base"] == "main"

    def test_base_does_not_override_the_tasks_own(self, shop):
        shop.git("branch", "side")
        assert "its base is main" in shop.blocked(shop.task({"a": ""}), "--base", "side")

    @pytest.mark.parametrize("leave", ["switch -c mine", "switch --detach", "status"])
    def test_an_agent_that_committed_or_left_the_branch(self, shop, leave):
        id = shop.task({"a": ""})
        for command in (leave, "add a", "commit -m Mine"):
            shop.git(*command.split(), cwd=shop.worktree(id))
        put(shop.worktree(id), {"b": ""})
        shop.land(id)
        assert shop.files() >= {"a", "b"}

    def test_one_that_left_commits_behind_blocks(self, shop):
        id = shop.task({"a": ""})
        for command in ("add a", "commit -m Mine", "switch --detach HEAD~"):
            shop.git(*command.split(), cwd=shop.worktree(id))
        assert "lacks commits" in shop.blocked(id)

    def test_a_repository_inside_the_worktree_blocks(self, shop):
        id = shop.task({"a": ""})
        Project(shop.worktree(id) / "vendor")
        assert "repository of its own" in shop.blocked(id)

    def test_expect_lands_only_what_was_reviewed(self, shop, project):
        id = shop.task({"a": ""})
        tree = project.ok("diff", id)["tree"]
        put(shop.worktree(id), {"b": ""})
        assert "has changed" in shop.blocked(id, "--expect", tree)
        put(shop.worktree(id), {"b": None})
        shop.commit({"other": ""})
        shop.land(id, "--expect", tree, *REFUSES_A, gives="check_failed")
        shop.land(id, "--expect", tree)

    def test_no_agent_lands_its_own_work(self, shop, project, tmp_path):
        other = shop.task({"a": ""})
        own = project.start(SHIP)
        lands = f"os-sdlc land --json {own} > {tmp_path}/own; os-sdlc land {other}"
        project.ok("run", "--agent-command", f"{lands}; printf 'Done.\\nverdict: done\\n'")
        assert "own_work" in (tmp_path / "own").read_text()
        assert [each["source"] for each in shop.events(other, "landed")] == ["agent"]
