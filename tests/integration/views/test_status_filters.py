"""`status --state`, `--grep` and `--since`, on both databases."""

import pytest

from os_sdlc import Client
from os_sdlc.api.completion import choices
from os_sdlc.model import RECENTLY_FINISHED
from tests.support.maps import SIMPLE

NO_TRIAGE = "nodes: {work: {edges: {done: complete}}}"


def found(project, *flags):
    return [row["implementation_id"] for row in project.ok("status", *flags)["implementations"]]


def test_each_state_and_the_filters_together(project, each_database):
    project.stop(project.begin(task="Export CSV"))
    project.stop(project.begin(NO_TRIAGE, task="Import CSV"), "error")
    project.ok("cancel", project.start(task="Export PDF"))
    project.start(task="Export XML")
    project.start(SIMPLE, "--after", 4)
    states = ("complete", "failed", "cancelled", "active", "waiting", "landed", "unlanded")
    by_state = [found(project, "--state", state) for state in states]
    assert by_state == [[1], [2], [3], [4, 5], [5], [], []]
    assert found(project, "--grep", "export ") == [4, 3, 1]
    assert found(project, "--grep", "csv", "--state", "failed", "--since", "1h") == [2]


def test_text_is_matched_literally_and_in_any_case(project, each_database):
    signs = [
        "%",
        "_",
        "\\",
        "*",
        "?",
        "[",
        "]",
        "^",
        "-",
        ".",
        "'",
        "(",
        "$",
        ":id",
        "[a-z]",
        "\\d",
    ]
    tasks = [*(f"a {sign} b" for sign in signs), "ÉCOLE Привет", "one\ntwo", "a x b"]
    client = Client()
    for task in tasks:
        project.start(task=task)
    for text in [*(f" {sign} " for sign in signs), "école пРИВЕТ", "E\nT", "A X B", "\0", "\udcff"]:
        rows = client.status(grep=text)["implementations"]
        assert [row["task"] for row in rows] == [t for t in tasks if text.lower() in t.lower()], (
            text
        )


def test_the_key_is_searched_too(project, each_database):
    project.start()
    project.start(SIMPLE, "--key", "GH-12")
    assert found(project, "--grep", "gh-1") == [2]


def test_a_period_holds_what_was_at_work_in_it(project, each_database):
    project.stop(project.begin())
    project.start()
    project.start()
    project.advance(hours=3)
    project.ok("cancel", 3)
    assert found(project, "--since", "1h") == [2, 3]
    assert found(project, "--since", "4h") == [2, 3, 1]


def test_a_search_reaches_past_the_recently_finished(project):
    client = Client()
    for number in range(RECENTLY_FINISHED + 1):
        client.cancel(client.start(f"Task {number}.")["implementation_id"])
    assert 1 not in found(project)
    assert found(project, "--grep", "task 0.") == [1]


def test_it_says_so_when_nothing_matches(project):
    project.start()
    assert project.run("status", "--grep", "none") == (0, "No task matches.\n", "")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--state", "done"), "active, complete, failed, cancelled, waiting"),
        (("--state", ""), "is no state"),
        (("--since", "lately"), "is no period"),
        (("--grep", "x" * 1001), "at most 1,000"),
    ],
)
def test_a_bad_filter_is_a_usage_error_even_with_no_ledger(project, flags, words):
    result = project.run("status", *flags)
    assert (result.status, words in result.err) == (2, True)


def test_every_state_that_the_shell_completes_is_taken(project):
    states = [name for name, _ in choices(Client().context, "states", 0)]
    assert "failed" in states
    assert {project.run("status", "--state", name).status for name in states} == {0}
