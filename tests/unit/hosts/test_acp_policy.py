"""What an ACP agent is allowed when it asks."""

import pytest

from os_sdlc.hosts.acp.policy import Policy
from os_sdlc.hosts.acp.protocol import Call, Profile, call_in
from os_sdlc.hosts.permissions import Grants, rules_in
from os_sdlc.hosts.registry import settings_paths

HANDOFF = "../../handoffs/7.md"


@pytest.fixture
def policy(tmp_path):
    work = tmp_path / ".os-sdlc/worktrees/1"
    (work / ".claude").mkdir(parents=True)
    (work / "out").symlink_to(tmp_path)
    (work / "innocent").symlink_to(".claude")
    (work / ".gemini").symlink_to("shared")
    grants = Grants(rules_in(["os-sdlc gate -- lint", "make test", "pytest -q *", "tail *"]))
    protected = [".git", *settings_paths()]
    return Policy(
        str(work), f"{work}/{HANDOFF}", f"{work}/../../logs", protected, True, grants, "/l.db"
    )


def allows(policy, kind="execute", **given):
    call = call_in({"kind": kind, "title": "make test", "rawInput": given}, Profile())
    return policy.objection_to(call, Call()) is None


@pytest.mark.parametrize(
    "line",
    [
        *("make test", " make  'test' 2>&1\n", "pytest -q", "pytest -q -k 'a or $(b)'"),
        *("make test && pytest -q x", "make test 2>&1 | tail -5", "make test\nmake test"),
        *("cd src && make test", "os-sdlc gate -- make test", "os-sdlc gate --wait 3"),
        *("os-sdlc subagent-start 7", "os-sdlc brief 7 --full", "os-sdlc handoff 3"),
        "os-sdlc subagent-stop 7 --verdict done <<'END'\n$(rm x) > y; `z`\nEND",
        *("os-sdlc gate --wait 3 --db /l.db", "os-sdlc brief 7 --db /l.db --full"),
        "os-sdlc gate -- lint",
        f"os-sdlc subagent_stop 7 --file={HANDOFF}",
    ],
)
def test_commands_that_are_allowed(policy, line):
    assert allows(policy, command=line)
    assert allows(policy._replace(edits=False), command=line)


@pytest.mark.parametrize(
    "line",
    [
        *("", "make", "make test all", "make tests", "pytest", "pytest -qx", "X=1 make test"),
        *(f"make test{joint}rm x" for joint in ("; ", " && ", " || ", " | ", " & ", "\n", "\r")),
        *(f"pytest -q {each}" for each in ("$(rm x)", "`rm x`", '"$(rm x)"', "$X", "<(rm x)", "*")),
        *(f"make test {each}" for each in ("> x", ">> x", "2> x", "&> x", "< x", "2>&1>x", "&")),
        *("make test <<'E'\nx\nE", "(make test)", "make test;", "pytest -q #'\nrm x\n#'"),
        *("cd .. && make test", "cd out && make test", "cd && make test", "cd / ; make test"),
        *("os-sdlc gate -- rm x", "os-sdlc gate --dispatch 8", "os-sdlc gate --wait -- rm x"),
        *("os-sdlc answer 8 yes", "os-sdlc land 1", "./os-sdlc brief 7", "os-sdlc brief 7 --db=x"),
        *("cd .os-sdlc/worktrees/2 && make test", "os-sdlc brief 7 --db /l.db --db x", "lint"),
        "os-sdlc subagent-stop 7 --file /etc/hostname",
        "os-sdlc subagent-stop 7 <<END\n$(rm x)\nEND",
        "os-sdlc subagent-stop 7 <<'END'\nx\nEND\nrm x\nEND",
        "os-sdlc subagent-stop 7 <<'END' && rm x\nx\nEND",
    ],
)
def test_commands_that_are_refused(policy, line):
    assert not allows(policy, command=line)
    assert allows(policy._replace(grants=Grants(everything=True)), command=line)


@pytest.mark.parametrize("path", ["a.py", "new/folder/a.py", "src/../a.py", ".gitignore", "..a"])
def test_edits_inside_are_allowed_except_to_a_reviewer(policy, path):
    reviewers = policy._replace(edits=False)
    assert allows(policy, "edit", file_path=f"{policy.directory}/{path}")
    assert not allows(reviewers, "edit", file_path=path)
    assert allows(reviewers, "edit", file_path=HANDOFF)


@pytest.mark.parametrize(
    "path",
    [
        *("../2/a.py", "../1x/a.py", "out/a.py", "/etc/hosts", "~/.bashrc", "a\0", ""),
        *(".git", ".GIT/hooks/x", "sub/.git/config", ".os-sdlc/maps/m.yaml", "../../handoffs/8.md"),
        *(".claude/settings.json", "innocent/settings.json", ".gemini/settings.json"),
        *("opencode.json", ".github/hooks/h.json"),
    ],
)
def test_edits_that_are_refused(policy, path):
    assert not allows(policy, "edit", path=path)


def test_every_file_of_a_patch_counts(policy):
    assert not allows(policy, "edit", files=[{"filePath": "a.py", "movePath": "../a.py"}])
    assert not allows(policy, "move", path="a.py", destination="../a.py")
    assert not allows(policy, "read", paths=["a.py", "../a.py"])
    assert not allows(policy, "think", path="../a.py")


def test_a_command_runs_only_among_the_tasks_files(policy):
    folders = (policy.directory, "src", "..", ".git")
    allowed = [allows(policy, command="make test", dir_path=each) for each in folders]
    assert allowed == [True, True, False, False]


def test_an_edit_is_judged_as_one_whatever_its_request_is_called(policy):
    paths = (".git/config",)
    assert policy.objection_to(Call("other", paths=paths), Call("edit", paths=paths))


def test_reads_and_other_tools(policy):
    paths = ("a.py", "../../logs/gate-1.log", "out/secret")
    assert [allows(policy, "read", path=each) for each in paths] == [True, True, False]
    assert not any(allows(policy, kind, path="a.py") for kind in ("fetch", "switch_mode", "other"))


@pytest.mark.parametrize("rule", ["*", "", "a && b", "make $X", "a > b", "pytest 'x*'", "a*"])
def test_a_rule_that_is_not_one_plain_command_is_refused(project, rule):
    result = project.run("run", "--allow", rule)
    assert (result.status, "--allow takes one plain command" in result.err) == (2, True)
