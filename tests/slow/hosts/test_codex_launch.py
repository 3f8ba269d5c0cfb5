"""The runner's Codex agents keep the person's restrictions, and still reach us."""

from pathlib import Path

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, shell
from tests.slow.hosts.trying import REVIEW, refusal, tried, was_made
from tests.support.programs import EXECUTABLE

pytestmark = pytest.mark.host

CONFIG, AGENT_FILE = "~/.codex/config.toml", ".codex/agents/team/strict.toml"
READ_ONLY = 'sandbox_mode = "read-only"\n'
AGENT = 'name = "reviewer"\ndescription = "x"\ndeveloper_instructions = "Rhyme."\n'
SETTLE = "os-sdlc subagent-stop 1 --verdict done --content x"


def configure(project, files):
    for name, text in files.items():
        path = project.root / Path(name).expanduser()
        project.write(path, text + (path.read_text() if path.exists() else ""))


def distrust():
    config = Path(CONFIG).expanduser()
    config.write_text(config.read_text().partition("[projects")[0])


def profile_that_denies(path):
    rules = f'{{extends = ":workspace", filesystem = {{"{path}" = "deny"}}}}'
    return f'default_permissions = "careful"\npermissions.careful = {rules}\n'


READ_ONLY_BY = {
    "the user's mode": ({CONFIG: READ_ONLY}, []),
    "the user's permissions": ({CONFIG: 'default_permissions = ":read-only"\n'}, []),
    "a profile": ({"~/.codex/safe.config.toml": READ_ONLY}, ["-p", "safe"]),
    "an option": ({}, ["-c", "default_permissions=:read-only"]),
    "the project, uncommitted": ({".codex/config.toml": READ_ONLY}, []),
    "an agent": ({AGENT_FILE: AGENT + READ_ONLY}, []),
    "an agent, against a flag": ({AGENT_FILE: AGENT + READ_ONLY}, ["-s", "workspace-write"]),
    "the user's agent": ({"~/.codex/agents/a.toml": AGENT + READ_ONLY}, ["--approve-for-me"]),
    "an agent in TOML 1.1": (
        {AGENT_FILE: AGENT + READ_ONLY + "features = {\napps = false,\n}"},
        [],
    ),
    "a declared agent": (
        {
            CONFIG: 'agents.reviewer = {description = "x", config_file = "r.toml"}\n',
            "~/.codex/r.toml": READ_ONLY,
        },
        [],
    ),
    "the user, against an agent": (
        {CONFIG: READ_ONLY, AGENT_FILE: AGENT + 'sandbox_mode = "danger-full-access"'},
        [],
    ),
}


@pytest.mark.parametrize(("files", "arguments"), READ_ONLY_BY.values(), ids=READ_ONLY_BY)
def test_read_only_holds_wherever_it_was_set(project, stage, files, arguments):
    configure(project, files)
    project.start(REVIEW, "--worktree")
    [output] = tried(stage, "codex", "touch made", arguments=arguments).outputs
    assert ("Read-only file system" in output, was_made(project, "made")) == (True, False)


@pytest.mark.parametrize("file", [".codex/config.toml", AGENT_FILE])
def test_read_only_holds_in_a_project_that_codex_does_not_trust(project, stage, file):
    distrust()
    configure(project, {file: (AGENT if file == AGENT_FILE else "") + READ_ONLY})
    project.commit()
    project.start(REVIEW, "--worktree")
    assert "Read-only file system" in tried(stage, "codex", "touch made").outputs[0]


@pytest.mark.parametrize("file", [CONFIG, ".codex/config.toml", AGENT_FILE])
def test_a_permission_profile_holds_and_its_agent_still_settles(project, stage, file):
    secret = project.write("secret", "swordfish")
    configure(project, {file: (AGENT if file == AGENT_FILE else "") + profile_that_denies(secret)})
    project.start(REVIEW, "--worktree")
    read, _ = tried(stage, "codex", f"cat {secret}; touch made", SETTLE).outputs
    assert ("swordfish" in read, was_made(project, "made")) == (False, True)
    assert project.dispatch(1)["settled_by"] == "agent"


@pytest.mark.parametrize("setting", ["", 'sandbox_mode = "danger-full-access"\n'])
def test_with_no_restriction_an_agent_writes_its_worktree_and_no_more(project, stage, setting):
    distrust()
    configure(project, {CONFIG: setting})
    project.start(REVIEW, "--worktree")
    tried(stage, "codex", f"touch made {project.root}/escaped")
    assert (was_made(project, "made"), was_made(project, "escaped")) == (True, False)


def test_an_agent_narrows_the_persons_settings_and_never_widens_them(project, stage):
    network = "sandbox_workspace_write.network_access"
    configure(
        project,
        {
            CONFIG: f'{network} = false\ndeveloper_instructions = "Be kind."\n',
            AGENT_FILE: f'{AGENT}{network} = true\nshell_environment_policy.exclude = ["A_*"]',
        },
    )
    stage.environment |= {"A_WORD": "swordfish", "B_WORD": "swordfish", "C_WORD": "plain"}
    project.start(REVIEW)
    arguments = ["-c", 'shell_environment_policy.exclude=["B_*"]']
    result = tried(stage, "codex", "env | grep '_WORD\\|NETWORK'", arguments=arguments)
    assert "swordfish" not in result.outputs[0]
    assert {"C_WORD=plain", "CODEX_SANDBOX_NETWORK_DISABLED=1"} <= set(result.outputs[0].split())
    assert "Be kind.\\n\\nRhyme." in result.prompt


@pytest.mark.parametrize(
    ("key", "arguments", "model"),
    [
        ("", [], "agents"),
        ("", ["-m", "given"], "given"),
        ("", ["-c", "model=given"], "given"),
        ("model: nodes,", ["-m", "given", "--json"], "nodes"),
        ("model: nodes,", ["-mgiven"], "nodes"),
        ("model: nodes,", ["--model=given"], "nodes"),
    ],
)
def test_the_model_is_the_nodes_or_the_runs_or_the_agents(project, stage, key, arguments, model):
    configure(project, {AGENT_FILE: AGENT + 'model = "agents"'})
    project.start(REVIEW.replace("agent:", f"{key} agent:"))
    assert tried(stage, "codex", arguments=arguments).request["model"] == model


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({CONFIG: profile_that_denies("/srv"), AGENT_FILE: AGENT + READ_ONLY}, "restriction_lost"),
        ({AGENT_FILE: AGENT + "sandbox_mode = read-only"}, "bad_settings"),
        ({".codex/config.toml": "sandbox_mode = read-only"}, "bad_settings"),
    ],
    ids=["two sandboxes", "a broken agent", "broken settings"],
)
def test_what_cant_be_carried_over_is_refused(project, stage, files, code):
    configure(project, files)
    project.start(REVIEW, "--worktree")
    assert refusal(stage, "codex")["code"] == code


def test_an_untrusted_projects_agent_starts_no_server(project, stage):
    distrust()
    configure(project, {AGENT_FILE: AGENT + 'mcp_servers.mine.command = "true"'})
    project.start(REVIEW)
    assert "does not trust" in refusal(stage, "codex")["message"]


def test_rules_that_a_worktree_lacks_stop_the_run_until_they_are_there(project, stage):
    project.write(".codex/rules/a.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")')
    project.start(REVIEW, "--worktree")
    project.paste(refusal(stage, "codex")["remedy"])
    stage.recast()
    tried(stage, "codex", "touch made")
    assert not was_made(project, "made")


@pytest.mark.parametrize(
    "setting",
    [
        "",
        "features.shell_snapshot = false\n",
        'shell_environment_policy.inherit = "core"\n',
        'shell_environment_policy.set.PATH = "/usr/bin:/bin"\n',
        'shell_environment_policy.include_only = ["PATH", "HOME", "TMPDIR", "OS_SDLC_DB"]\n',
    ],
)
def test_an_agent_finds_us_though_its_profile_resets_the_path(project, stage, tmp_path, setting):
    configure(project, {CONFIG: setting, "~/.profile": "PATH=/usr/bin:/bin"})
    project.start(REVIEW)
    tried(stage, "codex", f"cd {tmp_path} && {SETTLE}")
    assert project.dispatch(1)["settled_by"] == "agent"


def test_an_agent_that_inherits_few_variables_is_still_no_person(project, stage):
    configure(project, {CONFIG: 'shell_environment_policy.inherit = "core"\n'})
    project.start(REVIEW)
    assert "may not run cancel" in tried(stage, "codex", "os-sdlc cancel 1").outputs[0]


def test_the_persons_profile_and_bash_env_still_apply(project, stage):
    configure(project, {"~/.profile": "export FIRST=profile"})
    stage.environment["BASH_ENV"] = str(project.write("mine.sh", "export SECOND=mine"))
    project.start(REVIEW)
    assert "profile mine" in tried(stage, "codex", "echo $FIRST $SECOND").outputs[0]


def test_setup_says_how_to_let_a_persons_session_find_us(project, stage):
    found = []

    def person(host, prompt):
        found.append(EXECUTABLE in (yield shell(host, "command -v os-sdlc")))

    def warning():
        stage.run(person, "codex", "exec", "Look.")
        return project.run("setup", "codex").err

    configure(project, {"~/.bash_profile": "PATH=/usr/bin:/bin"})
    project.paste(warning().partition("fix: ")[2])
    assert (warning(), found) == ("", [False, True])


@pytest.mark.parametrize("arguments", [[], ["--skip-git-repo-check"]])
def test_it_works_outside_git(project, stage, tmp_path, arguments):
    (plain := tmp_path / "plain").mkdir()
    project.start(REVIEW, "--dir", plain)
    tried(stage, "codex", "touch made", arguments=arguments)
    assert (plain / "made").exists()


@pytest.mark.parametrize("other", ["claude", "codex"])
def test_a_run_inside_the_sandbox_is_refused_and_spends_nothing(project, stage, other):
    def orchestrator(host, prompt):
        said = yield shell(host, f"os-sdlc run --dispatch 1 --host {other}")
        assert "outside the sandbox" in said
        yield Say("Refused.")

    project.begin(REVIEW)
    assert "Refused." in stage.session("codex", casting(orchestrator, None)).out
    assert project.dispatch(1)["activity"] == "not_started"
