"""setup and doctor."""

import json
import os
from pathlib import Path

import pytest

from tests.support.released import Release

SETTINGS = ".claude/settings.local.json"
THEIRS = {
    "model": "café",
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "notify && os-sdlc hook claude"}]}],
        "PreCompact": [],
    },
    "permissions": {"allow": ["Bash(os-sdlc status:*)", "Read"], "deny": []},
    "env": {"BASH_MAX_TIMEOUT_MS": "1000"},
}


def files_under(*folders):
    found = (path for folder in folders for path in folder.rglob("*"))
    ours = (path for path in found if not {".git", ".os-sdlc"} & set(path.parts))
    return {path: path.is_file() and path.read_bytes() for path in ours}


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_twice_changes_nothing_more_and_remove_leaves_no_trace(project, host, scope):
    before = files_under(project.root, Path.home())
    changes = project.ok("setup", host, *scope)["changes"]
    assert [change["action"] for change in changes] == ["created"] * 6
    assert all(
        change["path"].startswith(str(Path.home() if scope else project.root)) for change in changes
    )
    installed = files_under(project.root, Path.home())
    assert project.ok("setup", host, *scope)["changes"] == []
    assert files_under(project.root, Path.home()) == installed
    project.ok("setup", host, *scope, "--remove")
    assert files_under(project.root, Path.home()) == before


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(THEIRS, indent=2, ensure_ascii=False).encode() + b"\n",
        json.dumps(THEIRS, indent="\t", ensure_ascii=False)
        .replace("\n", "\r\n")
        .encode("utf-8-sig"),
        b"{}\n",
        b'{\n    "hooks": {},\n    "env": {},\n    "permissions": {\n        "allow": []\n    }\n}',
    ],
    ids=["plain", "BOM, CRLF and tabs", "empty", "empty sections"],
)
def test_all_that_is_not_ours_survives_and_comes_back_to_the_byte(project, tmp_path, saved):
    real = tmp_path / "dotfiles.json"
    real.write_bytes(saved)
    real.chmod(0o600)
    (project.root / ".claude").mkdir()
    (project.root / SETTINGS).symlink_to(real)
    project.ok("setup", "claude")
    settings = json.loads(real.read_bytes())
    assert "SubagentStop" in settings["hooks"]
    if b"model" in saved:
        assert settings["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0]
        assert settings["env"] == {
            "BASH_MAX_TIMEOUT_MS": "1000",
            "BASH_DEFAULT_TIMEOUT_MS": "3300000",
        }
    project.ok("setup", "claude", "--remove")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (saved, 0o600)
    assert [path.is_symlink() for path in (project.root / ".claude").iterdir()] == [True]


@pytest.mark.parametrize(
    "saved",
    [b'{"a": 1,}', b"// mine\n{}", b"[]", b'{"hooks": []}', b'{"a": 1, "a": 2}', b"\xff\xfe{"],
)
@pytest.mark.parametrize("flags", [[], ["--remove"]])
def test_a_file_that_cant_be_parsed_is_untouched(project, saved, flags):
    project.write(SETTINGS, saved)
    before = files_under(project.root)
    assert project.error("setup", "claude", *flags)["code"] == "bad_settings"
    assert files_under(project.root) == before


def test_remove_keeps_a_timeout_and_files_that_the_person_changed(project):
    own = project.write(".claude/agents/reviewer.md", "My own.")
    project.ok("setup", "claude")
    edited = project.root / ".claude/agents/planner.md"
    edited.write_text(edited.read_text().replace("You plan", "You boldly plan"))
    path = project.root / SETTINGS
    path.write_text(path.read_text().replace("3300000", "5", 1))
    assert {change["action"] for change in project.ok("setup", "claude")["changes"]} == {"kept"}
    project.ok("setup", "claude", "--remove")
    assert json.loads(path.read_text()) == {"env": {"BASH_DEFAULT_TIMEOUT_MS": "5"}}
    assert (own.read_text(), "boldly" in edited.read_text()) == ("My own.", True)


def test_no_rule_lets_an_agent_run_any_command_or_approve_its_own_work(project):
    project.ok("setup", "claude")
    rules = json.loads((project.root / SETTINGS).read_text())["permissions"]["allow"]
    prefixes = tuple(rule[len("Bash(") : -len(":*)")] for rule in rules if rule.startswith("Bash"))
    assert "os-sdlc subagent-stop 1".startswith(prefixes)
    for command in (
        "start x",
        "answer 1 ok",
        "resume 1",
        "run",
        "gate -- sh",
        "extend 1 9",
        "setup claude",
    ):
        assert not f"os-sdlc {command}".startswith(prefixes)


@pytest.fixture
def doctor(project, tmp_path, monkeypatch):
    """With a stand-in that only has a version: tests/slow/hosts asks the real hosts."""
    stand_in = tmp_path / "bin/claude"
    stand_in.parent.mkdir()
    stand_in.write_text("#!/bin/sh\necho 9.9.9")
    stand_in.chmod(0o755)
    own = os.environ["PATH"].partition(":")[0]
    monkeypatch.setenv("PATH", f"{stand_in.parent}:{own}")

    def findings():
        result = project.run("doctor", "--json")
        assert all(each["remedy"] for each in result.json["findings"] if each["status"] != "ok")
        assert result.status == (not result.json["ok"])
        return {each["check"]: each for each in result.json["findings"]}

    return findings


def test_doctor_tells_configured_from_seen_firing(project, session, doctor):
    assert doctor()["claude"]["message"] == "9.9.9"
    project.paste(doctor()["claude hooks"]["remedy"])
    assert doctor()["claude hooks"]["status"] == "ok"
    assert "never seen firing" in doctor()["claude hooks firing"]["message"]
    session.fire("SessionStart")
    assert "ago: SessionStart; not yet: " in doctor()["claude hooks firing"]["message"]


@pytest.fixture
def release(tmp_path_factory):
    return Release("7fd81ca", tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize("scope", [[], ["--user"]])
def test_doctor_has_a_released_setup_brought_up_to_date(project, release, doctor, scope):
    release.ok("setup", "claude", *scope)
    found = doctor()
    assert [found[f"claude {each}"]["status"] for each in ("hooks", "files")] == [
        "problem",
        "warning",
    ]
    assert found["claude hooks"]["remedy"] == " ".join(["os-sdlc setup claude", *scope])
    project.paste(found["claude hooks"]["remedy"])
    assert (doctor()["claude hooks"]["status"], "claude files" in doctor()) == ("ok", False)
    settings = json.loads(
        Path(Path.home() / ".claude/settings.json" if scope else SETTINGS).read_text()
    )
    assert {len(groups) for groups in settings["hooks"].values()} == {1}
    approved = " ".join(settings["permissions"]["allow"])
    assert [each for each in ("logs", "tell", "pause") if each in approved] == ["logs"]


def test_an_upgrade_leaves_codexs_hooks_as_they_were_trusted(project, release):
    release.ok("setup", "codex")
    trusted = (project.root / ".codex/hooks.json").read_text()
    project.paste("os-sdlc setup codex")
    assert "`paused`" in (project.root / ".agents/skills/os-sdlc/SKILL.md").read_text()
    assert (project.root / ".codex/hooks.json").read_text() == trusted


def test_doctor_finds_a_moved_executable_and_missing_agents(project, doctor):
    project.ok("setup", "claude")
    path = project.root / SETTINGS
    path.write_text(path.read_text().replace("/bin/os-sdlc", "/gone/os-sdlc"))
    (project.root / ".claude/agents/tester.md").unlink()
    assert doctor()["claude agents"]["message"] == "not defined: tester"
    assert "/gone/os-sdlc" in doctor()["claude hooks"]["message"]
    project.paste(doctor()["claude hooks"]["remedy"])
    assert {each["status"] for each in doctor().values()} == {"ok", "warning"}
    assert "/gone/" not in path.read_text()
    project.write(".os-sdlc/maps/m.yaml", "nodes: {a: {agent: poet, edges: {done: complete}}}")
    assert doctor()["claude agents"]["remedy"].endswith(".claude/agents/poet.md")


@pytest.mark.parametrize(
    ("host", "file", "text"),
    [
        ("claude", "~/.claude/agents/reviewer.md", "---\nname: reviewer\n---\n"),
        ("claude", ".claude/agents/team/x.md", "\ufeff---\r\nname: 'reviewer' # ours\r\n---\r\n"),
        ("claude", ".claude/agents/x.md", "---\ndescription: Use: often\nname:\n  reviewer\n---"),
        ("codex", "~/.codex/agents/team/x.toml", '\ufeffname = "reviewer"\r\n'),
        ("codex", ".codex/config.toml", '[agents.reviewer]\nconfig_file = "config.toml"'),
    ],
)
def test_setup_never_stands_in_front_of_the_persons_own_agent(project, host, file, text):
    project.ok("setup", host)
    [ours] = project.root.glob(f".{host}/agents/reviewer.*")
    own = project.write(Path(file).expanduser(), text)
    kept = {"action": "kept", "path": str(own)}
    assert project.ok("setup", host)["changes"] == [{"action": "removed", "path": str(ours)}, kept]
    assert project.ok("setup", host)["changes"] == [kept]
    project.ok("setup", host, "--remove")
    assert own.read_bytes() == text.encode()


@pytest.mark.parametrize("again", [False, True])
def test_remove_takes_out_rules_written_before_commands_took_underscores(project, again):
    project.ok("setup", "claude")
    settings = json.loads((path := project.root / SETTINGS).read_text())
    rules = settings["permissions"]["allow"]
    assert [rule for rule in rules if "_" in rule] == [
        f"Bash(os-sdlc {name}:*)"
        for name in ("subagent_start", "subagent_stop", "next_step", "implementation_status")
    ]
    rules[:] = [rule for rule in rules if "_" not in rule]
    path.write_text(json.dumps(settings))
    if again:
        project.ok("setup", "claude")
    project.ok("setup", "claude", "--remove")
    assert not (project.root / ".claude").exists()


@pytest.mark.parametrize("file", [".claude/settings.json", "~/.claude/settings.json"])
def test_doctor_names_the_file_that_turns_hooks_off(project, doctor, file):
    project.ok("setup", "claude")
    path = project.write(Path(file).expanduser(), '{"disableAllHooks": true}')
    assert doctor()["claude hooks"]["status"] == "problem"
    assert f"disableAllHooks is set in {path}" in doctor()["claude hooks"]["message"]
    local = project.root / SETTINGS
    local.write_text(json.dumps({**json.loads(local.read_text()), "disableAllHooks": False}))
    assert doctor()["claude hooks"]["status"] == "ok"


def test_doctor_knows_an_agent_by_its_name_and_not_its_files(project, doctor):
    project.ok("setup", "claude")
    project.write(".os-sdlc/maps/m.yaml", "nodes: {a: {agent: poet, edges: {done: complete}}}")
    project.write(".claude/agents/poet.md", "---\nname: bard\ndescription: x\n---\n")
    assert doctor()["claude agents"]["message"] == "not defined: poet"
    project.write(".claude/agents/team/a.md", "---\nname: poet\ndescription: x\n---\n")
    assert doctor()["claude agents"]["status"] == "ok"


def test_codexs_daemon_is_named_where_the_ledger_comes_from_a_variable(
    project, doctor, monkeypatch, tmp_path
):
    assert "--no-daemon" not in project.run("setup", "codex").err
    monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "other.db"))
    assert "codex --no-daemon" in project.run("setup", "codex").err
    assert doctor()["codex daemon"]["status"] == "warning"


def test_a_timeout_set_in_another_of_the_persons_files_is_not_overridden(project):
    project.write(".claude/settings.json", '{"env": {"BASH_MAX_TIMEOUT_MS": "7200000"}}')
    project.ok("setup", "claude")
    assert list(json.loads((project.root / SETTINGS).read_text())["env"]) == [
        "BASH_DEFAULT_TIMEOUT_MS"
    ]
