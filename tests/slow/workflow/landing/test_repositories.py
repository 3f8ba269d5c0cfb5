"""Signing, LFS, submodules, sparse checkouts and children, through the queue."""

import subprocess
from pathlib import Path

import pytest

from tests.support.families import split, start_parent
from tests.support.landing import put
from tests.support.programs import require
from tests.support.project import Project
from tests.support.queue import counted, fresh_clone, landed_tasks, results, runs

pytestmark = pytest.mark.each_git

EPIC = """
    nodes:
      split: {prompt: Split it., edges: {done: build}}
      build: {map: child.yaml, each: split, worktree: true, edges: {pass: complete, fail: failed}}
"""
CHILD = """
    nodes:
      work: {edges: {done: land}}
      land: {land: 'test ! -e broken', edges: {pass: complete, conflict: work, fail: work}}
"""


def sign_with_ssh(shop):
    key = Path.home() / "key"
    subprocess.run([require("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    put(Path.home(), {"signers": f"test@example.com {key.with_suffix('.pub').read_text()}"})
    shop.git("config", "gpg.format", "ssh")
    shop.git("config", "gpg.ssh.allowedSignersFile", Path.home() / "signers")
    shop.git("config", "user.signingKey", key)
    shop.git("config", "commit.gpgSign", "true")
    shop.git("config", "merge.verifySignatures", "true")
    return key


@pytest.fixture
def library(shop, tmp_path):
    """The repository of the submodule `lib`."""
    library = Project(tmp_path / "library")
    library.write("version", "one\n")
    library.commit()
    shop.git("config", "--global", "protocol.file.allow", "always")
    shop.git("submodule", "-q", "add", library.root, "lib")
    shop.git("commit", "-qm", "Add the library")
    return library


@pytest.mark.parametrize("history", ["squash", "merge"])
def test_every_commit_that_reaches_the_base_is_signed(shop, project, history):
    project.configure(f"landing: {{history: {history}}}")
    sign_with_ssh(shop)
    before = shop.tip()
    shop.task({"notes.txt": "one\n"})
    shop.task({"b": ""}, "--after", 1)
    shop.task({"notes.txt": "two\n"})
    assert results(shop.land_all("--all")) == {1: "landed", 2: "landed", 3: "conflict"}
    put(shop.worktree(3), {"notes.txt": "both\n"})
    shop.land(3)
    project.ok("revert", 3)
    assert set(shop.git("log", "--format=%G?", f"{before}..main").split()) == {"G"}


def test_a_key_that_cannot_sign_blocks_and_blames_no_check(shop):
    id = shop.task({"a": ""})
    sign_with_ssh(shop).unlink()
    assert "signing" in shop.blocked(id)


def test_the_check_sees_whole_lfs_files_and_the_base_gets_pointers(shop):
    require("git-lfs")
    shop.git("lfs", "install")
    shop.commit(
        {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old\n"}
    )
    shop.task({"new.bin": "new\n"})
    shop.task({"old.bin": "changed\n"})
    landings = shop.land_all("--all", "--check", "grep -x new new.bin\ngrep -x changed old.bin")
    assert results(landings) == {1: "landed", 2: "landed"}
    assert shop.git("show", "main:new.bin").startswith("version https://git-lfs")
    assert ((shop.root / "old.bin").read_text(), shop.status()) == ("changed\n", "")
    assert (fresh_clone(shop) / "new.bin").read_text() == "new\n"


@pytest.fixture(params=["text eol=crlf", "filter=lfs -text"])
def attributes(request, shop):
    """A line of .gitattributes that run.bat, as it is committed, does not follow."""
    if "lfs" in request.param:
        require("git-lfs")
        shop.git("lfs", "install")
    shop.commit({"run.bat": "one\r\ntwo\r\n"})
    return {".gitattributes": f"*.bat {request.param}\n"}


def changed_on_main(shop):
    return shop.git("show", "--name-only", "--format=", "main").split()


def test_a_file_that_only_seems_changed_is_nobodys_work(shop, attributes):
    shop.commit(attributes)
    id = shop.task({"a": ""})
    (shop.worktree(id) / "run.bat").touch()
    assert "run.bat" in shop.status(shop.worktree(id))
    shop.land(id, "--check", "touch run.bat")
    assert changed_on_main(shop) == ["a"]
    shop.project.ok("prune")
    assert not shop.worktree(id).exists()


def test_such_a_file_can_be_edited_and_merged(shop, attributes):
    shop.commit(attributes)
    shop.git("switch", "-qc", "elsewhere")
    first = shop.task({"run.bat": "three\r\n", "a": "1"}, "--base", "main")
    second = shop.task({"a": "2"}, "--base", "main")
    shop.land(first, "--check", "grep three run.bat")
    assert changed_on_main(shop) == ["a", "run.bat"]
    (shop.worktree(second) / "run.bat").touch()
    shop.land(second, gives="conflict")
    assert (shop.worktree(second) / "run.bat").read_text() == "three\n"


def test_a_task_that_adds_the_attributes_stores_the_file_anew(shop, attributes):
    shop.git("switch", "-qc", "elsewhere")
    id = shop.task(attributes, "--base", "main")
    put(shop.worktree(id), {"run.bat": "one\r\ntwo\r\n"})
    shop.land(id)
    assert changed_on_main(shop) == [".gitattributes", "run.bat"]


def test_a_folder_named_head_is_not_taken_for_the_commit(shop):
    """On a Mac, one named `head` would be."""
    shop.commit({"HEAD/page": ""})
    first, second = shop.task({"a": "1"}), shop.task({"a": "2"})
    assert [each["path"] for each in shop.project.ok("diff", first)["files"]] == ["a"]
    shop.land(first)
    shop.land(second, gives="conflict")
    put(shop.worktree(second), {"a": "3"})
    shop.land(second)


def test_a_submodule_that_the_base_never_declared_stops_nobody(shop, library):
    (shop.root / "stray").mkdir()
    shop.git("update-index", "--add", "--cacheinfo", f"160000,{shop.tip()},stray")
    shop.git("commit", "-qm", "Add a repository by mistake")
    shop.land(shop.task({"a": ""}), "--check", "touch lib/left")
    shop.land(shop.task({"b": ""}), "--check", "test ! -e lib/left")


def test_each_run_sees_the_submodule_at_the_commit_that_it_checks(shop, library):
    shop.land(shop.task({"a": ""}), "--check", "grep -x one lib/version\ntouch lib/left")
    library.write("version", "two\n")
    library.commit()
    upgrade, _ = shop.task({}), shop.task({"b": ""})
    shop.git("pull", "-q", "origin", "main", cwd=shop.worktree(upgrade) / "lib")
    shop.task({"broken": ""})
    check = "cat lib/version >> ~/seen\ntest ! -e lib/left\ntest ! -e broken"
    assert results(shop.land_all("--all", "--check", check))[4] == "check_failed"
    assert (Path.home() / "seen").read_text().split()[:3] == ["two", "one", "two"]
    assert landed_tasks(shop) == [1, 2, 3]
    assert (fresh_clone(shop, "--recurse-submodules") / "lib/version").read_text() == "two\n"


def test_a_hooks_fixes_do_not_undo_the_upgrade_of_a_submodule(shop, library):
    library.write("version", "two\n")
    library.commit()
    shop.hook("pre-commit", "if grep -qs untidy b; then echo neat > b; exit 1; fi")
    _, upgrade = shop.task({"a": ""}), shop.task({"b": "untidy\n"})
    shop.git("pull", "-q", "origin", "main", cwd=shop.worktree(upgrade) / "lib")
    shop.land_all("--all")
    assert (fresh_clone(shop, "--recurse-submodules") / "lib/version").read_text() == "two\n"


def test_a_submodule_that_is_no_longer_declared_is_not_left_from_an_earlier_check(shop, library):
    check = ("--check", "test -e lib/version")
    shop.land(shop.task({"a": ""}), *check)
    shop.land(shop.task({".gitmodules": None}), *check, gives="check_failed")


def test_a_submodule_can_be_replaced_by_its_files(shop, library):
    shop.land(shop.task({"a": ""}))
    id = shop.task({"lib/.git": None})
    shop.git("rm", "-q", "--cached", "lib", cwd=shop.worktree(id))
    shop.git("switch", "-q", "--detach")
    shop.land(id, "--check", "test -e lib/version")
    assert "lib/version" in shop.files()


def test_a_submodule_commit_that_only_the_worktree_has_does_not_land(shop, library):
    id = shop.task({"lib/version": "unpushed\n"})
    shop.git("commit", "-qam", "Only here", cwd=shop.worktree(id) / "lib")
    assert "lib" in shop.land(id, gives="check_failed")["detail"]


def test_nor_does_a_new_submodule_that_no_clone_could_fetch(shop, tmp_path):
    id = shop.task({".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {tmp_path}/nowhere\n'})
    Project(shop.worktree(id) / "lib")
    shop.git("add", "lib", cwd=shop.worktree(id))
    shop.git("config", "--global", "protocol.file.allow", "always")
    assert shop.land_all(id)[0]["result"] in ("check_failed", "blocked")


@pytest.mark.parametrize(
    ("url", "result"),
    [
        ("{folder}/moved", "landed"),
        ("../moved", "landed"),
        ("{folder}/nowhere", "check_failed"),
        ("../unrelated", "check_failed"),
    ],
)
def test_a_submodules_new_url_must_have_its_commit(shop, library, tmp_path, url, result):
    shop.git("clone", "-q", library.root, tmp_path / "moved")
    Project(tmp_path / "unrelated")
    declared = f'[submodule "lib"]\npath = lib\nurl = {url.format(folder=tmp_path)}\n'
    assert shop.land_all(shop.task({".gitmodules": declared}))[0]["result"] == result
    assert (fresh_clone(shop, "--recurse-submodules") / "lib/version").read_text() == "one\n"


@pytest.mark.parametrize("flags", [("--cone",), ("--cone", "--sparse-index"), ()], ids=str)
def test_the_check_sees_all_of_a_sparse_checkout_and_the_users_stays_sparse(shop, flags):
    shop.commit({"web/page": "", "api/server": ""})
    shop.git("sparse-checkout", "init", *flags)
    shop.git("sparse-checkout", "set", "web")
    shop.task({"web/a": ""})
    shop.task({"web/b": ""})
    landings = shop.land_all("--all", "--check", "test -e api/server\ntest -e web/a\ntest -e web/b")
    assert results(landings) == {1: "landed", 2: "landed"}
    assert ((shop.root / "web/b").exists(), (shop.root / "api").exists()) == (True, False)
    assert ("api/server" in shop.files(), shop.status()) == (True, "")


def test_children_land_on_their_parent_which_lands_as_one_commit(shop, project):
    parent = start_parent(project, EPIC, "--worktree", child=CHILD)
    shop.gate(parent)
    split(project, "First", "Second")
    for child in (2, 3):
        shop.work(child, {"notes.txt": f"{child}\n"})
    assert [shop.gate(child)["verdict"] for child in (2, 3)] == ["pass", "conflict"]
    shop.work(3, {"notes.txt": "2\n3\n"})
    assert shop.gate(3)["verdict"] == "pass"
    base = shop.commit({"b": ""})
    shop.land(parent, "--check", counted())
    assert (landed_tasks(shop), shop.git("log", "-1", "--format=%P")) == ([parent], base)
    assert (shop.git("show", "main:notes.txt"), runs()) == ("2\n3", [shop.tip()])
    assert "os-sdlc revert 1" in project.error("revert", 2)["remedy"]
