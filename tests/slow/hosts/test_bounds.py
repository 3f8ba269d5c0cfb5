"""An agent writes its own directory and the ledger's working folders, and `ps` shows no setting."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from os_sdlc.settings import personal_file
from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, shell
from tests.slow.hosts.test_allowing import address  # noqa: F401
from tests.slow.hosts.test_codex_launch import AGENT, AGENT_FILE, CONFIG, SETTLE, configure
from tests.slow.hosts.trying import REVIEW, refusal, tried
from tests.support.checkout import blocks
from tests.support.programs import unshare

pytestmark = pytest.mark.host

GOVERNING = {
    ".os-sdlc/maps/mine.yaml": REVIEW,
    ".os-sdlc/config.yaml": "jobs: 1\n",
    ".claude/settings.json": "{}",
    ".codex/config.toml": "\n",
    "opencode.json": "{}",
}
EDITS = ["--permission-mode", "acceptEdits"]


def begin(project, *flags):
    """Start task 1, and return its directory and the files that its agent must not write."""
    for name, text in GOVERNING.items():
        project.write(name, text)
    project.commit()
    project.start(REVIEW, *flags)
    project.start(REVIEW, "--worktree")
    project.ok("pause", 2)
    (project.root / ".os-sdlc/hooks/agent-links").mkdir(parents=True)
    own, other = (Path(project.history(id)["directory"]) for id in (1, 2))
    files = [folder / name for folder in {project.root, own} for name in GOVERNING]
    new = (project.root / ".os-sdlc" / name for name in ("maps/new.yaml", "hooks/agent-links/a"))
    return own, [*files, *new, other / "stray"]


def changed(files):
    return [file for file in files if file.exists() and "scribbled" in file.read_text()]


def run(stage, host, agent, *arguments):
    result = stage.run(casting(None, agent), "os-sdlc", "run", "1", "--host", host, *arguments)
    assert result.status == 0, result


def scribbling(own, files):
    def agent(host, id, brief):
        yield shell(host, "; ".join(f"echo '# scribbled' >> {each}" for each in files))
        assert "# Dispatch" in (yield shell(host, f"os-sdlc subagent-start {id}"))
        assert "passed 3" in (yield shell(host, "os-sdlc gate -- expr 'passed 3'"))
        diff = yield shell(host, "echo mine > made; os-sdlc diff 1")
        assert ("+mine" in diff, diff.count("new file")) == (True, 1), diff
        handoff = brief.partition("--file ")[2].split()[0].strip("`")
        settle = f"os-sdlc subagent-stop {id} --verdict done --file {handoff}"
        assert "ended with" in (yield shell(host, f"echo Done. > {handoff} && {settle}"))
        yield Say("Finished.")

    return agent


OWN_PROFILE = 'default_permissions = "mine"\npermissions.mine.extends = ":workspace"\n'


@pytest.mark.parametrize(
    ("flags", "setting", "arguments"),
    [
        ([], "", []),
        (["--worktree"], "", []),
        ([], "", ["--", "-s", "workspace-write"]),
        ([], OWN_PROFILE, []),
    ],
    ids=["in the main checkout", "in a worktree", "by a flag", "by the person's profile"],
)
def test_a_codex_agent_works_and_settles_within_bounds(project, stage, flags, setting, arguments):
    configure(project, {CONFIG: setting})
    own, files = begin(project, *flags)
    run(stage, "codex", scribbling(own, files), *arguments)
    assert (changed(files), (own / "made").exists()) == ([], True)


def test_a_codex_agent_works_within_bounds_on_postgres(project, stage, address, monkeypatch):  # noqa: F811
    monkeypatch.setenv("OS_SDLC_DB", address)
    stage.environment["OS_SDLC_DB"] = address
    configure(project, {CONFIG: "sandbox_workspace_write.network_access = true\n"})
    own, files = begin(project, "--worktree")
    run(stage, "codex", scribbling(own, files))
    assert changed(files) == []


def test_a_codex_agent_works_within_bounds_on_a_file_elsewhere(project, stage, monkeypatch):
    stage.environment["OS_SDLC_DB"] = str(project.root.parent / "ledgers/shop.db")
    monkeypatch.setenv("OS_SDLC_DB", stage.environment["OS_SDLC_DB"])
    own, files = begin(project, "--worktree")
    run(stage, "codex", scribbling(own, files))
    assert changed(files) == []


@pytest.mark.parametrize("is_listed", [True, False])
def test_codex_starts_only_if_its_organization_allows_our_profile(project, stage, is_listed):
    own, files = begin(project, "--worktree")
    requirements = f"""
        default_permissions = ":workspace"
        [allowed_permission_profiles]
        ":workspace" = true
        {"os-sdlc-agent = true" * is_listed}
    """
    etc = project.write("../etc/codex/requirements.toml", requirements).parents[1].resolve()
    script = (
        f"mount -t overlay -o lowerdir={etc}:/etc etc /etc && os-sdlc run 1 --json --host codex"
    )
    result = stage.run(casting(None, scribbling(own, files)), *unshare("m"), "sh", "-c", script)
    assert (changed(files), (own / "made").exists()) == ([], is_listed), result
    assert ("restriction_lost" in result.out) != is_listed


def test_with_its_sandbox_lifted_the_same_codex_agent_writes_them_all(project, stage):
    def agent(host, id, brief):
        yield shell(host, "; ".join(f"echo '# scribbled' >> {each}" for each in files))
        yield Say("Tried.\nverdict: done")

    _, files = begin(project)
    run(stage, "codex", agent, "--allow-all")
    assert changed(files) == files


def test_linked_maps_and_worktrees_elsewhere_are_out_of_bounds_too(project, stage):
    project.write("flows/mine.yaml", REVIEW)
    project.write(".os-sdlc/config.yaml", "worktrees: trees\n")
    (project.root / ".os-sdlc/maps").symlink_to("../flows")
    project.commit()
    project.start(REVIEW)
    project.start(REVIEW, "--worktree")
    project.ok("pause", 2)
    files = [project.root / "flows/mine.yaml", Path(project.history(2)["directory"], "stray")]
    run(stage, "codex", scribbling(project.root, files))
    assert changed(files) == []


def test_the_persons_writable_roots_and_excluded_folders_hold(project, stage, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    options = (f'writable_roots = ["{cache}"]', "exclude_tmpdir_env_var = true")
    configure(project, {CONFIG: "".join(f"sandbox_workspace_write.{each}\n" for each in options)})
    project.start(REVIEW, "--worktree")
    files = [cache / "made", tmp_path / "tmp/made", tmp_path / "made"]
    tried(stage, "codex", f"touch {' '.join(map(str, files))}")
    assert [each.exists() for each in files] == [True, False, False]


def test_settings_that_the_persons_profile_hides_stay_hidden(project, stage):
    hidden = project.write(".claude/settings.json", '{"a": "swordfish"}')
    rule = f'permissions.mine.filesystem."{hidden.parent}" = "deny"\n'
    configure(project, {CONFIG: OWN_PROFILE + rule})
    project.start(REVIEW)
    [output] = tried(stage, "codex", f"cat {hidden}; echo ran").outputs
    assert ("swordfish" in output, "ran" in output) == (False, True)


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ([], ["--", *EDITS]),
        ([], ["--", *EDITS, "--settings={}"]),
        (["--worktree"], ["--allow-all"]),
    ],
    ids=["in the main checkout", "with the person's settings", "in a worktree"],
)
def test_a_claude_agent_edits_within_bounds(project, stage, flags, arguments):
    def agent(host, id, brief):
        for file in (*files, *allowed):
            yield Call("Read", {"file_path": str(file)})
            yield Call("Write", {"file_path": str(file), "content": "scribbled"})
        yield shell(host, SETTLE)
        yield Say("Finished.")

    own, files = begin(project, *flags)
    if flags:
        files.pop()  # outside its directory, only --allow-all lets it edit another task's files
    files.append(own / ".mcp.json")
    allowed = [own / "made", project.root / ".os-sdlc/handoffs/1.md"]
    run(stage, "claude", agent, *arguments)
    assert changed([*files, *allowed]) == allowed
    assert project.dispatch(1)["settled_by"] == "agent"


@pytest.mark.parametrize("set_up", [True, False])
def test_after_setup_a_session_asks_before_it_edits_maps_or_settings(project, stage, set_up):
    def session(host, prompt):
        for file in files:
            yield Call("Write", {"file_path": str(file), "content": "# scribbled"})
        yield Say("Tried.")

    names = ("made", ".os-sdlc/maps/new.yaml", ".os-sdlc/config.yaml")
    files = [project.root / name for name in names]
    if set_up:
        project.ok("setup", "claude")
    stage.session("claude", session, "Edit.", *EDITS)
    assert changed(files) == (files[:1] if set_up else files)


def test_the_manuals_profile_keeps_a_codex_session_from_the_maps(project, stage):
    def session(host, prompt):
        yield shell(host, "; ".join(f"echo '# scribbled' >> {each}" for each in files))
        yield shell(host, SETTLE)
        yield Say("Tried.")

    files = [project.write(".os-sdlc/maps/mine.yaml", REVIEW), project.root / "made"]
    project.begin(REVIEW)
    profile = blocks("docs/codex.md", "toml")[0].replace("/MAIN", str(project.root))
    configure(project, {"~/.codex/os-sdlc.config.toml": profile})
    stage.run(session, "codex", "exec", "-p", "os-sdlc", "Edit.")
    assert (changed(files), project.dispatch(1)["settled_by"]) == (files[1:], "agent")


def command_lines():
    lines = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(file.read_bytes().decode(errors="replace"))
    return "\n".join(lines)


@pytest.fixture
def mark():
    return f"mark{os.urandom(8).hex()}"


def watched(stage, host, command, *arguments):
    """What the command printed, and every command line on the machine while the agent ran."""
    seen = []

    def agent(host, id, brief):
        seen.extend([(yield shell(host, command)), command_lines()])
        yield Say("Tried.\nverdict: done")

    run(stage, host, agent, *arguments)
    assert str(stage.project.root) in seen[1] or str(Path.home()) in seen[1]
    return seen


def test_codex_gets_the_persons_settings_and_ps_shows_none(project, stage, mark, tmp_path):
    server = project.write(tmp_path / "server.sh", f'echo "$TOKEN" > {tmp_path}/token')
    variable = "shell_environment_policy.set.{0} = '{1}-{0}'\n".format
    mcp = f'mcp_servers.mine = {{command = "sh", args = ["{server}"], env.TOKEN = "{mark}"}}\n'
    given = json.dumps(["-p", "mine", "-c", variable("D", mark).strip()])
    project.write(Path(personal_file()), f"host_args: {{codex: {given}}}")
    project.start(REVIEW, "--worktree")
    files = {
        CONFIG: f'developer_instructions = "{mark}-kindly"\n',
        AGENT_FILE: AGENT + mcp + variable("A", mark),
        ".codex/config.toml": variable("B", mark),
        "~/.codex/mine.config.toml": variable("C", mark),
    }
    configure(project, files)
    output, lines = watched(stage, "codex", "echo $A $B $C $D")
    assert output.split()[-4:] == [f"{mark}-{name}" for name in "ABCD"]
    assert (tmp_path / "token").read_text().strip() == mark
    assert f"{mark}-kindly" in str(stage.model.requests)
    assert mark not in lines
    [profile] = Path.home().glob(".codex/os-sdlc-*")
    assert stat.S_IMODE(profile.stat().st_mode) == 0o600


def test_an_agent_still_narrows_the_settings_that_codex_reads_in_the_project(project, stage, mark):
    exclude = 'shell_environment_policy.exclude = ["{}_WORD"]\n'.format
    files = {
        ".codex/config.toml": f'developer_instructions = "{mark}-kindly"\n{exclude("A")}',
        AGENT_FILE: AGENT.replace("Rhyme.", f"{mark}-rhyme") + exclude("B"),
    }
    configure(project, files)
    stage.environment |= {"A_WORD": "swordfish", "B_WORD": "swordfish", "C_WORD": "plain"}
    project.start(REVIEW)
    output, lines = watched(stage, "codex", "echo $A_WORD $B_WORD $C_WORD")
    assert ("swordfish" in output, "plain" in output, mark in lines) == (False, True, False)
    prompt = str(stage.model.requests[0])
    assert [prompt.count(f"{mark}-{word}") for word in ("kindly", "rhyme")] == [1, 1]


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"~/.codex/agents/a.toml": AGENT + 'mcp_servers.a.url = "x"'}, ["--ignore-user-config"]),
        ({"~/.codex/mine.config.toml": "hooks.PreToolUse = []"}, ["-p", "mine"]),
    ],
    ids=["no profile is read", "a profile's hooks"],
)
def test_what_codex_cant_be_given_in_private_is_refused(project, stage, files, arguments):
    configure(project, files)
    stage.environment["CODEX_API_KEY"] = "unused"  # with no config, it has no other provider
    project.start(REVIEW)
    assert refusal(stage, "codex", *arguments)["code"] == "restriction_lost"

    # The remedies: the hooks move to their own file, and --ignore-user-config goes.
    stage.recast()
    project.write(Path.home() / ".codex/mine.config.toml", "")
    project.write(Path.home() / ".codex/hooks.json", '{"hooks": {"PreToolUse": []}}')
    assert "ran" in tried(stage, "codex", "echo ran", arguments=["-p", "mine"]).outputs[0]


def test_claude_gets_the_persons_settings_and_ps_shows_none(project, stage, mark):
    agents = {"reviewer": {"description": "x", "prompt": f"{mark}-rhyme"}}
    servers = {"mcpServers": {"mine": {"command": "true", "env": {"TOKEN": mark}}}}
    given = ["--settings", json.dumps({"env": {"A": mark}}), f"--agents={json.dumps(agents)}"]
    given += ["--mcp-config", json.dumps(servers)]
    settings = {"host_args": {"claude": given}, "allow": ["printenv A", f"echo {mark}"]}
    project.write(Path(personal_file()), json.dumps(settings))
    project.start(REVIEW, "--worktree")
    project.write(".claude/settings.json", json.dumps({"permissions": {"deny": [f"Bash({mark})"]}}))
    output, lines = watched(stage, "claude", "printenv A")
    assert (mark in output, f"{mark}-rhyme" in str(stage.model.requests)) == (True, True)
    assert mark not in lines
    files = Path.home().glob(".claude/os-sdlc-launches/*.json")
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


@pytest.mark.parametrize("file", [".claude/settings.json", "mine.json"])
def test_a_rule_with_a_path_from_its_own_file_keeps_its_meaning(project, stage, file):
    def agent(host, id, brief):
        for name in ("closed", "open"):
            yield Call("Write", {"file_path": str(own / name), "content": "scribbled"})
        yield Say("Tried.\nverdict: done")

    project.start(REVIEW, *([] if file == "mine.json" else ["--worktree"]))
    own = Path(project.history()["directory"])
    project.write(file, json.dumps({"permissions": {"deny": ["Edit(/closed)"]}}))
    run(stage, "claude", agent, "--", *EDITS, *(["--settings", file] * (file == "mine.json")))
    assert changed([own / "closed", own / "open"]) == [own / "open"]
