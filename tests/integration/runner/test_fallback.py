"""Steps that go to another host while theirs is held."""

import os
from shutil import which

import pytest

from os_sdlc import Client
from os_sdlc.errors import Problem
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger.location import locate
from os_sdlc.model import Node
from tests.support.commands import DONE, held
from tests.support.nights import ScriptedHost
from tests.support.programs import eventually

ONE = "nodes: {work: {model: big, effort: high, deadline_minutes: 999, edges: {done: complete}}}"
TWO = "nodes: {a: {deadline_minutes: 999, edges: {done: b}}, b: {edges: {done: complete}}}"


def playing(agent):
    return f"nodes: {{work: {{agent: {agent}, edges: {{done: complete}}}}}}"


def limited(night, host="alpha", hours=5):
    return f"[ $HOST = {host} ] && [ ! -e {host}.reset ] && limit {night.in_hours(hours)}"


def reset(project, host="alpha", **time):
    project.write(f"{host}.reset", "")
    project.advance(**time)


def hosts(project):
    return [host for (host,) in project.sql("SELECT host FROM dispatches ORDER BY id")]


def states(summary):
    return [row["implementation_state"] for row in summary["implementations"]]


def said(night, words):
    return sum(words in note for note in night.notes)


def test_new_steps_go_on_without_their_model_and_the_one_that_waits_keeps_its_session(
    project, each_database, night
):
    for map in (ONE, ONE, "nodes: {work: {host: alpha, edges: {done: complete}}}", ONE):
        project.start(map)
    script = f'echo "$HOST $OS_SDLC_MODEL $OS_SDLC_EFFORT" >> given; {limited(night)}; finish'

    def meanwhile():
        night.ends(3)
        reset(project, hours=6)

    summary = night.run(script, fallback="beta", wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), summary["stopped"]) == (["complete"] * 4, None)
    assert night.launches() == ["1 work", "2 work", "4 work", "1 work resumed", "3 work"]
    given = [line.strip() for line in (project.root / "given").read_text().splitlines()]
    assert given == ["alpha big high", "beta", "beta", "alpha big high", "alpha"]
    stored = [
        [project.dispatch(id)[each] for each in ("host", "model", "fallback_for")] for id in (1, 2)
    ]
    assert stored == [["alpha", "big", None], ["beta", None, "alpha"]]
    assert (said(night, "name no host, go to beta"), said(night, "go back to it")) == (1, 1)


def test_with_no_waiting_the_step_fails_and_work_still_goes_back_at_the_reset(project, night):
    project.start(ONE)
    project.start(TWO)
    script = f"{limited(night)}; [ $OS_SDLC_NODE = a ] && {{ {held('a')}; }}; finish"

    def meanwhile():
        eventually(lambda: "2 a" in night.launches())
        assert "on beta, since alpha was held" in project.call("status").out
        reset(project, hours=5, minutes=1)
        eventually(lambda: said(night, "go back to it"))
        project.write("a.go", "")

    summary = night.run(script, fallback=["beta"], meanwhile=meanwhile)
    assert (states(summary), hosts(project)) == (["failed", "complete"], ["alpha", "beta", "alpha"])
    assert project.dispatch(1)["cause"] == "usage_limit"
    assert "on beta, since alpha was held" in project.run("implementation-status", 2).out


def test_each_is_tried_in_turn_and_with_all_held_the_run_stops(project, night):
    for _ in range(5):
        project.start(ONE)
    script = "[ $OS_SDLC_DISPATCH = 3 ] && finish; limit 1"
    summary = night.run(script, fallback=["beta", "gamma", "beta"])
    assert hosts(project) == ["alpha", "beta", "gamma", "gamma"]
    assert states(summary) == ["failed", "failed", "complete", "failed", "active"]
    assert (summary["stopped"].count("a usage limit"), summary["resume"]) == (
        3,
        "os-sdlc resume 1 2 4",
    )
    assert said(night, "every fallback is held too") == 1


def test_a_step_that_waits_on_a_fallback_goes_on_there_though_the_first_host_is_back(
    project, night
):
    for _ in range(3):
        project.start(ONE)
    limits = f"{limited(night, hours=1)}; {limited(night, 'beta')}"
    script = f'{limits}; echo "$HOST $OS_SDLC_MODEL" > last; finish'

    def meanwhile():
        night.waits(2)
        reset(project, hours=2)
        night.ends(3)
        reset(project, "beta", hours=4)

    summary = night.run(script, fallback="beta", wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), hosts(project)) == (["complete"] * 3, ["alpha", "beta", "alpha"])
    assert (night.launches()[-1], (project.root / "last").read_text()) == (
        "2 work resumed",
        "beta \n",
    )


def test_a_run_stays_for_a_fallback_whose_limit_will_reset(project, night):
    for _ in range(3):
        project.start(ONE)
    script = f"""
        [ $HOST = alpha ] && {{ echo 'Not logged in' >&2; exit 1; }}
        os-sdlc subagent-stop $OS_SDLC_DISPATCH --verdict done --content Did
        limit {night.in_hours(1)}
    """

    def meanwhile():
        eventually(lambda: said(night, "every fallback is held too"))
        project.advance(hours=2)

    summary = night.run(script, fallback="beta", wait_for_limit=True, meanwhile=meanwhile)
    assert states(summary) == ["failed", "complete", "complete"]


def test_watching_goes_on_with_the_fallback_while_the_first_host_stays_logged_out(project, night):
    project.start(ONE)
    script = "[ $HOST = beta ] && finish; touch alpha.logged-out; echo 'Not logged in' >&2; exit 1"

    def meanwhile():
        night.ends(1)
        project.advance(minutes=16)
        looks = []
        night.tick = lambda: looks.append(1)
        eventually(lambda: looks)
        Client().start("Another", map=project.root.parent / "map.yaml")
        night.ends(2)
        night.interrupt()

    summary = night.run(script, fallback="beta", watch=True, meanwhile=meanwhile)
    assert (states(summary), hosts(project)) == (["failed", "complete"], ["alpha", "beta"])


def test_tasks_get_their_worktrees_and_their_branches_go_too(project, night, monkeypatch):
    agent = project.root / "agent.sh"
    argv = ScriptedHost.argv
    monkeypatch.setattr(ScriptedHost, "argv", lambda *given: [*argv(*given)[:-1], str(agent)])
    project.start(ONE, "--worktree")
    project.start("nodes: {all: {parallel: {a: {}, b: {}}, edges: {pass: complete}}}", "--worktree")
    summary = night.run(f"{limited(night)}; echo 'verdict: pass'", fallback="beta")
    assert states(summary) == ["failed", "complete"]
    assert list(filter(None, hosts(project))) == ["alpha", "beta", "beta"]


@pytest.mark.parametrize(
    ("agent", "defined_for", "goes_to"),
    [
        ("reviewer", [], "beta"),
        ("reviewer", ["alpha"], None),
        ("reviewer", ["alpha", "beta"], "beta"),
        ("auditor", [], None),
        ("auditor", ["alpha", "gamma"], "gamma"),
    ],
)
def test_a_persons_agent_goes_only_to_a_host_that_has_it(
    project, night, agent, defined_for, goes_to
):
    for host in defined_for:
        project.write(f"{agent}.{host}", "")
    for map in (ONE, playing(agent), playing(agent), ONE):
        project.start(map)
    night.run(f"{limited(night)}; finish", fallback=["beta", "gamma"])
    assert hosts(project) == ["alpha", *([goes_to] * 2 if goes_to else []), "beta"]
    assert said(night, "work will not go to beta") == (goes_to != "beta")


def test_an_agent_that_is_defined_during_the_run_is_not_dropped(project, night):
    project.start(ONE)
    project.start(playing("reviewer"))
    night.run(f"touch reviewer.alpha; {limited(night)}; finish", fallback="beta")
    assert night.launches() == ["1 work"]
    assert "no definition of your agent reviewer" in project.dispatch(2)["detail"]


@pytest.mark.parametrize(
    ("host", "path", "text"),
    [
        ("claude", ".claude/agents/a.md", "---\nname: reviewer\ntools: Read\n---\n"),
        ("claude", "~/.claude/agents/reviewer.md", "---\ntools: Read\n---\n"),
        ("codex", ".codex/agents/reviewer.toml", 'sandbox_mode = "read-only"'),
        ("opencode", ".opencode/agents/reviewer.md", "---\ntools: {edit: false}\n---\n"),
        ("opencode", "~/.config/opencode/opencode.json", '{"agent": {"reviewer": {}}}'),
    ],
)
def test_each_host_finds_the_persons_definition_from_a_worktree(project, host, path, text):
    worktree = project.root.parent / "worktree"
    project.git("worktree", "add", "-q", worktree)
    node = Node("review", "agent", {}, agent="reviewer")
    launch = Launch(node, str(worktree), locate(None, str(project.root)), ())
    assert not host_named(host).defines_agent(launch)
    project.write(os.path.expanduser(path), text)
    assert host_named(host).defines_agent(launch)


@pytest.mark.parametrize(
    ("host", "arguments"),
    [
        ("claude", "--disallowedTools Bash"),
        ("claude", "--permission-mode=plan"),
        ("codex", "-s read-only"),
        ("codex", "-c sandbox_mode=read-only"),
        ("copilot", "--deny-tool shell"),
    ],
)
def test_a_restriction_in_the_first_hosts_arguments_is_not_dropped(project, night, host, arguments):
    project.ok("pause")
    flags = ("--host", host, "--fallback", "beta", "--", *arguments.split())
    assert project.error("run", *flags)["code"] == "restriction_lost"
    project.ok(
        "run", "--host", host, "--fallback", "beta", "--", "--permission-mode", "acceptEdits"
    )
    project.configure_mine("host_args: {beta: []}")
    project.ok("run", *flags)


def test_a_fallback_that_cant_work_is_refused_at_the_start(project, night, monkeypatch):
    project.start(ONE)
    project.write("beta.logged-out", "")
    monkeypatch.setattr("shutil.which", lambda name, **_: name != "codex" and which(name))
    codes = {"beta": "host_logged_out", "codex": "host_missing", "acp": "host_missing"}
    for name, code in codes.items():
        with pytest.raises(Problem, match=f"{name} can't be a fallback") as refusal:
            night.run("finish", fallback=["gamma", name], watch=True)
        assert refusal.value.code == code
    assert hosts(project) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--fallback", "codx"), "there is no host codx"),
        (("--fallback", "claude"), "the run's own host"),
        (("--fallback", "codex", "--dispatch", 1), "takes no --fallback"),
    ],
)
def test_bad_flags_are_refused(project, flags, words):
    result = project.run("run", *flags)
    assert (result.status, words in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "second"),
    [({}, ["beta"]), ({"fallback": "gamma"}, ["gamma"]), ({"fallback": ""}, [])],
)
def test_the_setting_passes_over_the_runs_own_host_and_a_flag_replaces_it(
    project, night, options, second
):
    project.configure_mine("fallback: [alpha, beta]")
    project.start(ONE)
    project.start(ONE)
    night.run(f"{limited(night)}; finish", **options)
    assert hosts(project) == ["alpha", *second]


def test_the_setting_is_the_persons_and_names_hosts(project):
    project.configure("fallback: codex")
    project.configure_mine("fallback: [codx]")
    said = project.run("run").err
    assert ("can't be in the project's file" in said, "there is no host codx" in said) == (
        True,
        True,
    )


def test_a_typed_command_falls_back_only_by_the_flag(project, night):
    project.configure_mine("fallback: beta")
    project.write("agent.sh", DONE)
    for _ in range(3):
        project.start(ONE)
    project.run("run", "--agent-command", "exit 75")
    assert hosts(project) == ["command"]
    result = project.run("run", "--agent-command", "exit 75", "--fallback", "gamma")
    assert hosts(project) == ["command", "command", "gamma"]
    assert "work (dispatch 3) started on gamma, in place of command" in result.out


def test_a_budget_and_a_fallback_that_reports_no_cost(project, night, monkeypatch):
    monkeypatch.setattr(host_named("beta"), "reports_cost", False)
    project.ok("pause")
    project.configure_mine("{host: alpha, fallback: beta, max_cost: 5}")
    result = project.run("run", "--max-cost", 1)
    assert ("passed over as a fallback" in result.err, "go to beta" in result.out) == (True, False)
    result = project.run("run")
    assert ("does not count its agents" in result.err, "go to beta" in result.out) == (True, True)


def test_a_hold_is_one_runs_own_and_two_runners_repeat_no_step(project, night):
    for _ in range(4):
        project.start(ONE)

    def meanwhile():
        eventually(lambda: "2 work" in night.launches())
        flags = ("--share-directory", "--agent-command", DONE)
        assert project.call("run", 3, *flags).status == 0
        project.write("two.go", "")
        night.ends(4)
        reset(project, hours=6)

    script = f"{limited(night)}; {held('two')}; finish"
    summary = night.run(script, fallback="beta", wait_for_limit=True, meanwhile=meanwhile)
    assert (states(summary), hosts(project)) == (
        ["complete"] * 4,
        ["alpha", "beta", "command", "beta"],
    )


def test_an_agent_command_may_fall_back_on_an_acp_command(project):
    project.start(ONE)
    agent = "cat > /dev/null; echo Did it.; echo verdict: done"
    project.ok("run", "--agent-command", agent, "--fallback", "acp", "--acp-command", "true")
    assert project.history()["implementation_state"] == "complete"
