"""The run summary and closing steps say where the work really is, and their commands fetch it."""

import shutil

import pytest

from os_sdlc import Client
from tests.support.commands import DONE, commands_in
from tests.support.maps import SIMPLE
from tests.support.programs import CHECKOUT
from tests.support.project import Project

BRANCH = "os-sdlc/1-add-csv-export"


def commit(name):
    return f"touch {name}; git add {name}; git commit -qm {name}"


def work(project, script="true"):
    """Complete a task in a worktree, and return that worktree."""
    project.start(SIMPLE, "--worktree")
    project.ok("run", "--agent-command", f"{script}; {DONE}")
    return project.root / ".os-sdlc/worktrees/1"


def told(project):
    """The words, which the summary and the closing step share, and the summary's commands."""
    summary = project.run("run", 1, "--agent-command", "false").out
    [step] = project.steps(1)
    words = step["work_location"]["summary"]
    assert words in " ".join(summary.split())
    assert words in step["instruction"]
    return words, commands_in(summary)


@pytest.mark.parametrize(
    ("script", "words", "files"),
    [
        (commit("a"), f"on the branch {BRANCH}, all committed", "a"),
        (f"git switch -qc 'it$s'; {commit('a')}", "on the branch it$s,", "a"),
        ("git switch -qc feature; touch a", "on the branch feature, with uncommitted", "a"),
        (f"git switch -q --detach; {commit('a')}", "on no branch, at the commit", "a"),
        (f"git switch -q --detach; {commit('a')}; touch b", "on no branch", "a b"),
        (f"git branch -m renamed; {commit('a')}", "on the branch renamed,", "a"),
        (
            f"{commit('a')}; git switch -qc b main; {commit('b')}",
            f"More is on the branch {BRANCH}",
            "a b",
        ),
    ],
)
def test_the_commands_bring_all_the_work_home(project, script, words, files):
    tree = work(project, script)
    said, commands = told(project)
    assert words in said
    for command in commands:
        assert project.paste(command).status == 0, command
    assert (project.git("ls-files").split(), tree.exists()) == (files.split(), False)


def test_a_detached_worktree_is_not_said_to_be_on_its_branch(project):
    work(project, "git switch -q --detach")
    assert project.steps(1)[0]["branch"] is None


def test_what_is_merged_or_released_is_not_offered_again(project):
    work(project, commit("a"))
    project.git("merge", BRANCH)
    said, commands = told(project)
    assert ("already merged" in said, commands) == (True, ["os-sdlc release 1"])
    project.ok("release", 1)
    said, commands = told(project)
    assert ("released" in said, "already merged" in said, commands) == (True, True, [])
    project.git("branch", "-d", BRANCH)
    assert f"its branch, {BRANCH}, is gone" in told(project)[0]


def test_the_branch_of_a_deleted_worktree_can_still_be_merged(project):
    shutil.rmtree(work(project, commit("a")))
    said, [merge] = told(project)
    assert f"on the branch {BRANCH}, in {project.root}" in said
    assert (project.paste(merge).status, project.git("ls-files")) == (0, "a")


def test_a_worktree_that_lost_its_link_never_offers_to_commit_the_persons_files(project):
    (work(project, "touch a") / ".git").unlink()
    project.write("mine", "")
    said, commands = told(project)
    assert ("no longer a git worktree" in said, commands) == (True, [])


def test_a_directory_outside_git(project, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    project.stop(project.begin(SIMPLE, "--dir", plain))
    assert told(project) == (f"The work is in {plain}, which is not in a git repository.", [])
    plain.rmdir()
    assert told(project) == (f"Its directory, {plain}, is gone.", [])


def test_with_a_shared_ledger_the_commands_work_from_another_repository(
    project, each_database, tmp_path, monkeypatch
):
    if each_database == "sqlite":
        monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "shared.db"))
    work(project, "touch a")
    other = Project(tmp_path / "other")
    monkeypatch.chdir(other.root)
    assert [other.paste(command).status for command in told(other)[1]] == [0, 0, 0]
    assert (project.git("ls-files"), other.git("ls-files")) == ("a", "")


def test_the_merge_goes_to_the_checkout_that_the_person_is_in(project, tmp_path, monkeypatch):
    project.git("worktree", "add", "-q", "-b", "dev", dev := tmp_path / "dev")
    monkeypatch.chdir(dev)
    tree = work(project, commit("a"))
    assert told(project)[1][0] == f"git -C {dev} merge {BRANCH}"
    monkeypatch.chdir(tree)
    assert told(project)[1][0] == f"git -C {project.root} merge {BRANCH}"


def test_the_summarys_json_is_documented(project):
    project.start(SIMPLE, "--worktree")
    summary = project.ok("run", "--agent-command", DONE)
    [row] = summary["implementations"]
    reference = (CHECKOUT / "docs/json.md").read_text()
    fields = {*summary, *row, *row["work_location"], *row["why"][0]}
    assert [name for name in fields if f"`{name}`" not in reference] == []


@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
def test_another_machines_path_is_never_looked_at_here(project, each_database, monkeypatch):
    monkeypatch.setenv("OS_SDLC_MACHINE", "desk")
    work(project, "touch a")
    monkeypatch.setenv("OS_SDLC_MACHINE", "laptop")
    [step] = project.steps(1)
    assert (step["work_location"]["found"], step["uncommitted"]) == ("other_machine", None)
    assert f"on the machine desk, on the branch {BRANCH}." in step["instruction"]


def test_a_client_compares_with_the_checkout_that_it_was_given(project):
    work(project, commit("a"))
    mine = project.root.parent / "mine"
    project.git("worktree", "add", "-q", "-b", "mine", mine)
    client = Client(directory=mine)
    for each in (
        *client.next_step(1)["steps"],
        *client.run(1, agent_command="false")["implementations"],
    ):
        assert each["work_location"]["compared_with"] == str(mine)
