"""A shared ledger: outages, passwords, clocks and machines."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from urllib.parse import quote

import psycopg
import pytest

from tests.support import postgres
from tests.support.programs import eventually, missing, require
from tests.support.project import Project, finish

SETTLE = ("subagent-stop", 1, "--verdict", "again", "--content", "Did it.")
COMMAND = "nodes: {test: {run: 'true', edges: {pass: complete}}}"
ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
AGENT = "echo Did it.; echo verdict: done"


@pytest.fixture
def own_server(monkeypatch):
    """A server that the test may stop."""
    if not postgres.find_programs():
        missing("PostgreSQL")
    with postgres.Server() as server:
        monkeypatch.setenv("OS_SDLC_DB", server.new_database())
        yield server


def routes(project):
    return project.sql("SELECT implementation_id, detail FROM events WHERE kind = 'routed'")


def ended_turn(project, at):
    """The transcript of an agent that ended its turn with a handoff."""
    said = {"type": "text", "text": "Did it.\nverdict: done"}
    message = {"role": "assistant", "content": [said], "stop_reason": "end_turn"}
    record = {"type": "assistant", "timestamp": at.isoformat(), "message": message}
    path = project.write("agent.jsonl", json.dumps(record) + "\n")
    os.utime(path, (at.timestamp(),) * 2)
    return path


def refused(project, *arguments):
    """The error of a command that says nothing else."""
    result = project.run(*arguments, "--json")
    assert (result.status, list(result.json)) == (1, ["error"])
    assert result.json["error"]["message"] in result.err
    return result.json["error"]


# Outages


def test_a_server_that_is_down_settles_nothing_and_trying_again_works(project, own_server):
    project.begin()
    own_server.stop()
    error = refused(project, *SETTLE)
    assert error["code"] == "ledger_unreachable"
    assert error["message"].startswith("can't connect to the ledger postgresql://team@127.0.0.1:")
    hook = project.run("hook", "claude", stdin='{"hook_event_name": "SubagentStop"}')
    assert (hook.status, hook.out, hook.err.count("\n")) == (1, "", 1)
    own_server.start()
    assert project.ok(*SETTLE)["accepted"] is True


def test_a_refused_password_settles_nothing(project, url):
    project.begin()
    error = refused(project, *SETTLE, "--db", url.replace(postgres.PASSWORD, "a-bad-guess"))
    assert error["code"] == "ledger_unreachable"
    assert "password authentication failed" in error["message"]
    assert "a-bad-guess" not in str(error)
    assert project.ok(*SETTLE)["accepted"] is True


@pytest.mark.parametrize("stored", [False, True])
def test_a_commit_that_is_cut_off_claims_nothing_and_is_safe_to_repeat(
    project, url, postgres_server, stored
):
    project.begin()
    with postgres.Cutter(postgres_server, "UPDATE dispatches", stored=stored) as proxy:
        error = refused(project, *SETTLE, "--db", proxy.before(url))
    assert error["code"] == "ledger_unreachable"
    assert "may or may not be stored" in error["message"]
    assert project.ending(1) == ("again" if stored else "running")

    reply = project.ok(*SETTLE)
    assert (reply["accepted"], reply["verdict"]) == (not stored, "again")
    assert [step["action"] for step in reply["next"]] == ["dispatch"]
    assert routes(project) == [(1, "work -> work")]
    assert project.dispatch(1)["late_content"] is None


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("statement", ["INSERT INTO dispatches", "settled_by = "])
def test_a_runner_outlasts_a_commit_that_is_cut_off(
    project, url, postgres_server, statement, stored
):
    project.start(ONE_STEP)
    with postgres.Cutter(postgres_server, statement, stored=stored) as proxy:
        agent = f"echo $OS_SDLC_DISPATCH >> ran; {AGENT}"
        result = project.call("run", "--agent-command", agent, "--db", proxy.before(url))
    assert proxy.has_cut
    assert result.status == 0, result
    assert routes(project) == [(1, "work -> complete")]
    assert len((project.root / "ran").read_text().split()) == 1


def test_a_row_that_stays_locked_is_a_clear_error(project, url, monkeypatch):
    project.begin()
    monkeypatch.setenv("OS_SDLC_LOCK_TIMEOUT", "0.05")
    with psycopg.connect(url) as holder:
        holder.execute("SELECT id FROM implementations FOR UPDATE")
        assert refused(project, *SETTLE)["code"] == "ledger_locked"
    assert project.ok(*SETTLE)["accepted"] is True


def test_a_hook_locks_tasks_in_the_order_of_everyone_else(project, url):
    def fire(event, **fields):
        common = {"hook_event_name": event, "session_id": "s1", "background_tasks": []}
        return json.dumps(common | fields)

    for id in (project.begin(), project.begin()):
        start = {"command": f"os-sdlc subagent-start {id}"}
        call = fire("PreToolUse", agent_id=f"a{id}", tool_name="Bash", tool_input=start)
        assert project.run("hook", "claude", stdin=call).status == 0
    project.stop(1, "again")  # so the session has news of the first, and an agent in the second

    waiting = "SELECT pid FROM pg_stat_activity WHERE :holder = ANY(pg_blocking_pids(pid))"
    with psycopg.connect(url) as holder, project.write("stop.json", fire("Stop")).open() as stop:
        holder.execute("SELECT id FROM implementations WHERE id = 1 FOR UPDATE")
        hook = project.spawn("hook", "claude", stdin=stop)
        eventually(lambda: project.sql(waiting, holder=holder.info.backend_pid))
        holder.execute("SELECT id FROM implementations WHERE id = 2 FOR UPDATE NOWAIT")
    assert "[os-sdlc dispatch 3]" in finish(hook).json["hookSpecificOutput"]["additionalContext"]


def test_a_read_only_server_can_be_read_and_settles_nothing(project, url):
    project.begin()
    standby = ("--db", f"{url}?options=-c%20default_transaction_read_only%3Don")
    assert refused(project, *SETTLE, *standby)["code"] == "ledger_read_only"
    assert [row["state"] for row in project.ok("status", *standby)["implementations"]] == [
        "running"
    ]


def test_a_missing_driver_names_the_extra(project, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "os_sdlc.ledger.postgres", raising=False)
    error = refused(project, "status")
    assert error["code"] == "missing_extra"
    assert "[postgres]" in error["remedy"]


# Passwords

# A part of a password is a leak too, so each part is the word that the tests look for.
SECRET = "hush"
AWKWARD = "hush:hush/hush?hush#hush"
SPELLINGS = {
    "plain": (AWKWARD, "{user}:{password}@{place}"),
    "encoded": (f"{AWKWARD}@hush%hush&hush", "{user}:{encoded}@{place}"),
    "query": (f"{AWKWARD}@hush&hush", "{user}@{place}?password={encoded}&connect_timeout=20"),
}


@pytest.mark.parametrize("by_flag", [False, True], ids=["variable", "flag"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_password_is_never_shown_or_stored(
    project, postgres_server, url, monkeypatch, spelling, by_flag
):
    password, form = SPELLINGS[spelling]
    place = url.rpartition("@")[2]
    user = f"user_of_{place.partition('/')[2]}"
    postgres_server.administer(f"CREATE ROLE {user} LOGIN PASSWORD '{password}' IN ROLE team")
    spelled = form.format(user=user, password=password, encoded=quote(password, ""), place=place)
    address = f"postgresql://{spelled}"
    monkeypatch.setenv("OS_SDLC_DB", "" if by_flag else address)
    monkeypatch.setenv("OS_SDLC_NOTIFY", "cat")
    seen = []

    def run(status, command, *arguments, stdin=""):
        flag = ("--db", address) if by_flag else ()
        result = project.run(command, *arguments, *flag, stdin=stdin)
        assert result.status == status, result
        seen.extend((result.out, result.err))

    map = """
        nodes:
          work: {edges: {done: test, error: work}}
          test: {run: os-sdlc --version, edges: {pass: sign}}
          sign: {ask: Sign it off, edges: {ship: complete}}
    """
    run(0, "start", "Add CSV export", "--map", project.write("map.yaml", map))
    run(0, "next-step")
    run(0, "subagent-start", 1)
    launch = {"tool_name": "Agent", "tool_input": {"prompt": "[os-sdlc dispatch 1]"}}
    run(0, "hook", "claude", stdin=json.dumps({"hook_event_name": "PreToolUse", **launch}))
    for flags in ((), ("--json",)):
        run(1, "subagent-start", 1, *flags)
        run(1, "brief", 99, *flags)
        run(0, "subagent-stop", 1, "--content", "", *flags)
        run(3, "run", "--agent-command", f"cat; os-sdlc status; {AGENT}", *flags)
        for command in (["next-step"], ["status"], ["brief", 2], ["implementation-status", 1]):
            run(0, *command, *flags)
    seen.extend(project.run("doctor", "--db", address, *flags).out for flags in ((), ("--json",)))

    files = [path.read_text() for path in project.root.glob(".os-sdlc/**/*") if path.is_file()]
    with psycopg.connect(url) as admin:
        tables = ("implementations", "dispatches", "events", "gates", "bindings")
        rows = [str(admin.execute(f"SELECT * FROM {name}").fetchall()) for name in tables]
    assert any("Add CSV export" in text for text in files)  # the brief, in the agent's log
    assert any(f"postgresql://{user}@" in text for text in seen)
    assert [text for text in seen + files + rows if SECRET in text] == []


@pytest.mark.parametrize(
    "spelled",
    [
        "team:hush@{place}",
        "team:hush@hush@{place}",
        "team:hush@hush/hush@{place}",
        "team:hush@hush?hush@{place}",
        "team:hush@hush:hush@{place}",
        "team@{place}?password=hush",
        "team@{place}?password=hush@hush",
        "{place}?user=team&password=hush@hush",
        "team:hush@{place}?no_such_option=1",
        "team:hush@{place}?connect_timeout=soon",
        "team:hush@{place}?options=a&options=b&port=x",
    ],
)
def test_an_address_that_does_not_work_keeps_its_password(project, monkeypatch, spelled):
    # Were a part of the password taken for the host, it must not be looked up on a network.
    def no_lookup(host, *arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_lookup)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/ledger"
        error = refused(project, "status", "--db", f"postgresql://{spelled.format(place=place)}")
    assert error["code"] in ("bad_ledger_address", "ledger_unreachable")
    assert SECRET not in str(error)


def test_the_password_can_stay_in_pgpass(project, url, tmp_path):
    bare = ("--db", url.replace(f":{postgres.PASSWORD}", ""))
    assert refused(project, "status", *bare)["code"] == "ledger_unreachable"
    (tmp_path / "home/.pgpass").write_text(f"127.0.0.1:*:*:team:{postgres.PASSWORD}\n")
    (tmp_path / "home/.pgpass").chmod(0o600)
    assert project.ok("status", *bare)["implementations"] == []


# Clocks


def skewed(hours):
    """The variables that set a process's clock off. They also spoil `Event.wait`'s timeout."""
    command = [require("faketime"), "-m", "-f", f"{hours:+}h", "env"]
    lines = subprocess.check_output(command, text=True).splitlines()
    given = dict(line.partition("=")[::2] for line in lines)
    names = [name for name in given if name not in os.environ and name != "FAKETIME_SHARED"]
    variables = {name: given[name] for name in names}
    clock = subprocess.check_output(["date", "+%s"], env={**os.environ, **variables})
    assert round((int(clock) - int(subprocess.check_output(["date", "+%s"]))) / 3600) == hours
    return variables


def test_the_servers_clock_sets_deadlines(project, url):
    project.start()
    [(before,)] = project.sql("SELECT clock_timestamp()")
    assert project.call("next-step", env=skewed(-5)).status == 0
    [(deadline, after)] = project.sql("SELECT deadline_at, clock_timestamp() FROM dispatches")
    assert before <= deadline - timedelta(minutes=20) <= after

    def seen_at(hours):
        return project.call("status", "--json", env=skewed(hours)).json["implementations"][0]

    assert seen_at(+5)["state"] == "running"
    project.expire(1)
    assert seen_at(-5)["last_failure"]["reason"] == "deadline_exceeded"


def test_a_machine_whose_clock_is_behind_still_hears_its_agents_last_words(project, url):
    id = project.begin()
    [(now,)] = project.sql("SELECT clock_timestamp()")
    transcript = ended_turn(project, now - timedelta(hours=5, minutes=-1))
    behind = {**skewed(-5), "CLAUDE_CODE_SESSION_ID": "s1", "NO_FAKE_STAT": "1"}
    assert project.call("subagent-start", id, "--transcript", transcript, env=behind).status == 0
    ending = project.write("end.json", '{"hook_event_name": "SessionEnd", "session_id": "s1"}')
    with ending.open() as payload:
        assert project.call("hook", "claude", stdin=payload, env=behind).status == 0
    assert project.sql("SELECT verdict, content FROM dispatches") == [("done", "Did it.")]


# Machines


@pytest.fixture
def on(url, monkeypatch):
    """Go to a machine. A test begins on `alpha`."""
    monkeypatch.setenv("OS_SDLC_MACHINE", "alpha")
    return lambda machine: monkeypatch.setenv("OS_SDLC_MACHINE", machine)


def test_only_its_own_machine_hands_out_a_task(project, on):
    project.start()
    on("beta")
    answer = project.ok("next-step")
    assert (answer["steps"], answer["held_back"]) == ([], [1])
    assert [row["state"] for row in project.rows()] == ["ready"]
    on("alpha")
    assert [step["action"] for step in project.steps()] == ["dispatch"]


def test_only_its_own_machine_runs_a_task(project, on):
    agent, command = project.begin(), project.begin(COMMAND)
    on("beta")
    assert project.ok("run", "--agent-command", AGENT)["implementations"] == []
    for arguments in (
        ("run", 1, "--agent-command", AGENT),
        ("run", "--dispatch", agent, "--agent-command", AGENT),
        ("gate", "--dispatch", command),
    ):
        error = project.error(*arguments)
        assert error["code"] == "other_machine"
        assert "alpha" in error["message"]
    assert project.sql("SELECT started_at FROM dispatches") == [(None,), (None,)]


def test_only_its_own_machine_judges_a_gate(project, on):
    id = project.begin(COMMAND.replace("'true'", "'touch began; exec tail -f /dev/null'"))
    gate = project.spawn("gate", "--dispatch", id)
    eventually((project.root / "began").exists)
    gate.kill()
    finish(gate)
    for lock in project.sql("SELECT lock_path FROM dispatches")[0]:
        os.unlink(lock)  # as every other machine finds it, alive or not
    on("beta")
    assert project.ending(id) == "running"
    on("alpha")
    eventually(lambda: project.ending(id) == "command_error")


def test_only_its_own_machine_judges_a_transcript(project, on):
    id = project.begin()
    [(now,)] = project.sql("SELECT clock_timestamp()")
    transcript = ended_turn(project, now + timedelta(minutes=1))
    project.ok("subagent-start", id, "--transcript", transcript)
    project.advance(minutes=5)
    on("beta")
    assert project.ending(id) == "running"
    on("alpha")
    assert project.ending(id) == "done"


def test_any_machine_settles_and_reaps_but_starts_no_clock(project, on):
    settled, overdue = project.begin(), project.begin()
    project.expire(overdue)
    on("beta")
    reply = project.stop(settled, "again")
    assert (reply["accepted"], reply["next"]) == (True, [])
    assert project.ending(overdue) == "deadline_exceeded"
    [question] = project.steps(2)
    assert project.ok("answer", question["dispatch_id"], "abandon")["accepted"] is True
    on("alpha")
    assert [step["node"] for step in project.steps()] == ["work"]


def test_resume_moves_work_off_a_dead_machine(project, on, tmp_path):
    project.ok("subagent-start", project.begin(ONE_STEP))
    elsewhere = Project(tmp_path / "elsewhere").root
    on("beta")
    assert project.error("resume", 1, "--dir", elsewhere)["code"] == "cannot_resume"
    project.ok("cancel", 1)
    project.ok("resume", 1, "--dir", elsewhere)
    on("alpha")
    assert project.steps() == []
    on("beta")
    project.ok("run", "--agent-command", f"touch here; {AGENT}")
    assert (elsewhere / "here").exists()
    assert project.history()["implementation_state"] == "complete"


TEAM = """
nodes:
  work: {edges: {pass: review}}
  review:
    parallel: {code: {prompt: Look.}, tests: {run: 'echo $OS_SDLC_DISPATCH >> ran'}}
    edges: {pass: complete}
"""
# Each machine's tenth task waits for the outage, so that the restart finds all three at work.
TEAM_AGENT = """
    echo $OS_SDLC_DISPATCH >> ran
    if [ "$OS_SDLC_TASK $OS_SDLC_NODE" = "Task 10 work" ]; then
        touch waiting; read _ < outage; touch ended
    fi
    echo Did it.; echo verdict: pass
"""


def test_three_machines_finish_60_tasks_through_a_restart(
    project, own_server, tmp_path, monkeypatch
):
    clocks = {"alpha": +3, "beta": -3, "gamma": +30}
    checkouts = {machine: Project(tmp_path / machine).root for machine in clocks}
    for machine, checkout in checkouts.items():
        monkeypatch.setenv("OS_SDLC_MACHINE", machine)
        os.mkfifo(checkout / "outage")
        for number in range(20):
            project.start(TEAM, "--dir", checkout, task=f"Task {number}")
    runners = [
        project.spawn(
            *("run", "--jobs", 3, "--share-directory", "--agent-command", TEAM_AGENT),
            cwd=checkout,
            env={**skewed(clocks[machine]), "OS_SDLC_MACHINE": machine},
        )
        for machine, checkout in checkouts.items()
    ]

    eventually(lambda: all((each / "waiting").exists() for each in checkouts.values()), 120)
    own_server.stop("immediate")
    for checkout in checkouts.values():
        (checkout / "outage").write_text("\n")
        eventually((checkout / "ended").exists)
    own_server.start()

    results = [finish(runner, 180) for runner in runners]
    assert not any(result.status for result in results), "\n".join(each.out for each in results)
    edges = ("work -> review", "review -> complete")
    assert Counter(routes(project)) == {(id, edge): 1 for id in range(1, 61) for edge in edges}
    for machine, checkout in checkouts.items():
        own = project.sql(
            """
            SELECT dispatches.id FROM dispatches JOIN implementations ON implementations.id =
                implementation_id WHERE machine = :machine ORDER BY dispatches.id
            """,
            machine=machine,
        )
        assert len(own) == 60
        assert sorted((int(id),) for id in (checkout / "ran").read_text().split()) == own
