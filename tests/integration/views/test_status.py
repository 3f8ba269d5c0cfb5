"""The table, the timeline, and notifications."""

import json
import signal

import pytest
from rich.cells import cell_len

from os_sdlc.ledger import dispatches
from tests.support.maps import REVIEW, SIMPLE
from tests.support.programs import eventually
from tests.support.project import finish

HOSTILE = "[bold red]x[/] \x1b]0;title\x07\x1b[2J \u202e'\"<b>"


@pytest.fixture
def busy(project):
    project.ok(
        "subagent-stop", project.begin(REVIEW.replace("security", "a_rather_long_branch_name"))
    )
    project.ok("subagent-start", 2)
    project.stop(project.begin(task="日本語の長い題名 " * 20))
    project.stop(project.begin(), "error", "It broke. " * 40)
    project.start()
    return project


def test_the_table_fits_80_columns_and_says_what_the_json_says(busy):
    table = busy.run("status").out
    assert max(map(cell_len, table.splitlines())) <= 80
    lines = [" ".join(line.split()) for line in table.splitlines()]
    words = {
        "failed": "FAILED {reason}",
        "running": "running",
        "complete": "complete",
        "ready": "ready",
    }
    for row in busy.rows():
        node, state = (row["node"] or row["current_node"])[:15], words[row["state"]].format(**row)
        id = f" {row['dispatch_id'] or '-'} "
        assert any(line.startswith(node) and id in line and state in line for line in lines), row
    assert any(
        " in 19m running, heard " in line or " in 20m running, heard " in line for line in lines
    )


def test_what_needs_a_person_comes_first_with_the_command_to_type(busy):
    table = busy.run("status").out
    assert (
        table.index("Needs you") < table.index("os-sdlc answer 5 abandon") < table.index("Active")
    )


def test_a_row_has_the_documented_fields(project):
    project.begin()
    project.advance(seconds=90)
    [row] = project.rows()
    assert row.pop("deadline_at").endswith("Z")
    assert 90 <= row.pop("age_seconds") < 150
    expected = {"implementation_id": 1, "task": "Add CSV export", "map": "map", "node": "work"}
    expected |= {"implementation_state": "active", "dispatch_id": 1, "state": "running"}
    expected |= {"activity": "not_started", "current_node": "work", "action": "dispatch"}
    expected |= dict.fromkeys(("verdict", "reason", "detail", "last_failure"))
    assert {name: row[name] for name in expected} == expected


def test_only_the_fifty_that_finished_last_are_shown_unless_all(project):
    project.start()
    for _ in range(51):
        project.ok("cancel", project.start())
    assert [row["implementation_id"] for row in project.rows()] == [1, *range(52, 2, -1)]
    assert len(project.ok("status", "--all")["implementations"]) == 52


def test_each_row_keeps_its_own_dispatch_and_failure_across_statements(
    each_database, project, monkeypatch
):
    monkeypatch.setattr(dispatches, "_IDS_IN_A_STATEMENT", 2)
    project.stop(project.begin(), "error")
    project.start()
    project.stop(project.begin(REVIEW), "error")
    project.stop(project.begin(), "again")
    project.stop(project.begin(), "error")
    shown = [
        (row["implementation_id"], row["dispatch_id"], (row["last_failure"] or {}).get("node"))
        for row in project.rows()
    ]
    assert shown == [
        (1, 2, "work"),
        (2, None, None),
        (3, 3, "review.bugs"),
        (3, 4, "review.bugs"),
        (4, 6, None),
        (5, 8, "work"),
    ]


def test_with_no_ledger_it_says_how_to_start_and_creates_nothing(project):
    for command in ("status", "next-step", "run"):
        assert "os-sdlc start" in project.run(command).out
    assert project.error("brief", 1)["code"] == "no_ledger"
    assert not (project.root / ".os-sdlc").exists()


def test_markup_and_escapes_stay_text_everywhere(project):
    map = SIMPLE.replace("work", json.dumps(HOSTILE))
    outputs = [project.run("subagent-start", project.begin(map, task=HOSTILE))]
    outputs.append(project.run("subagent-stop", 1, "--verdict", "error", "--content", HOSTILE))
    outputs += [
        project.run(*line) for line in (["status"], ["implementation-status", 1], ["next-step"])
    ]
    for result in outputs:
        assert "[bold red]x[/]" in result.out
        assert not set(result.out) & set("\x1b\x07\u202e")


def test_the_timeline_tells_the_story_in_order(project):
    project.stop(project.begin(), "again", "First try.")
    project.advance(minutes=21)
    project.stop(2, content="Too late.")
    out = project.run("implementation-status", 1).out
    story = [
        "1 work: handed out",
        "1 work: again",
        "First try.",
        "FAILED deadline_exceeded",
        "by reaper",
    ]
    story += ["Too late.", "What now?", "os-sdlc resume 1 --accept 2"]
    assert [out.index(each) for each in story] == sorted(out.index(each) for each in story)


def test_watch_reaps_as_it_goes_and_ends_quietly(project):
    project.begin()
    watcher = project.spawn("status", "--watch")
    assert any("not started" in line for line in watcher.stdout)
    project.expire(1)
    assert any("deadline_exceeded" in line for line in watcher.stdout)
    watcher.send_signal(signal.SIGINT)
    assert finish(watcher)[::2] == (0, "")


def test_notify_runs_once_for_each_completion_failure_and_question(project, monkeypatch, tmp_path):
    heard = tmp_path / "heard"
    heard.touch()
    monkeypatch.setenv("OS_SDLC_NOTIFY", f"cat >> {heard}")
    project.stop(project.begin(), "error")
    project.ok("answer", 2, "abandon")
    project.stop(project.begin(), "again")
    for _ in range(2):
        project.stop(4)
    eventually(lambda: heard.read_text().count("\n") >= 3)
    alerts = [json.loads(line) for line in heard.read_text().splitlines()]
    assert sorted((each["implementation_id"], each["event"]) for each in alerts) == [
        (1, "failed"),
        (1, "needs_response"),
        (2, "complete"),
    ]


def test_a_notify_command_that_hangs_or_fails_holds_nothing_up(project, tmp_path):
    project.paste(f"mkfifo {tmp_path}/pipe")
    hanging = {"OS_SDLC_NOTIFY": f"echo noise; cat {tmp_path}/pipe; exit 1"}
    result = project.call(
        "subagent-stop",
        project.begin(),
        "--verdict",
        "done",
        "--content",
        "x",
        "--json",
        env=hanging,
    )
    assert (result.json["accepted"], result.err) == (True, "")
    (tmp_path / "pipe").write_text("")  # it was still waiting


def test_a_task_cancelled_before_any_work_does_not_read_as_ready(project):
    project.ok("cancel", project.start())
    assert "ready" not in project.run("status").out
