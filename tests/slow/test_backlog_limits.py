"""A backlog past a limit is refused by a real process that has little memory."""

import json
import resource
import subprocess
import sys

import pytest

CAP = 600_000_000
SIZE = 60_000_000

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

# A beginning, and what is then repeated.
FORMS = {
    "a.md": ("# 🎉\r\n", "- [ ] T\r\n", "10,000 tasks"),
    "a.yaml": ("tasks:\n", "- ab\n", "10,000 tasks"),
    "a.json": ('{"master": {"tasks": [', '{"title":"T"},', "10,000 tasks"),
    "a.jsonl": ("", '{"number":1}\n', "10,000 tasks"),
    "a.csv": ("ID;Title\n", "A-1;T\n", "10,000 tasks"),
    "one task.md": ("- [ ] T\n", "\n", "1,000,000 lines"),
    "one record.json": ('[{"title": "T", "labels": [', "[],", "memory"),
}


def refusal(backlog, stdin=None):
    done = subprocess.run(
        [sys.executable, "-m", "os_sdlc", "start", "--backlog", backlog, "--json"],
        stdin=stdin,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        check=False,
    )
    error = json.loads(done.stdout)["error"]
    assert error["code"] == "too_large"
    return error["message"]


@pytest.mark.parametrize("name", FORMS)
def test_a_file_of_millions_is_refused(project, name):
    first, each, limit = FORMS[name]
    path = project.root.parent / name
    path.write_text(first + each * (SIZE // len(each)))
    assert refusal(path).endswith(f"over the limit of {limit}")
    if name in ("a.md", "a.csv", "a.jsonl"):
        with path.open() as piped:
            assert refusal("-", piped).endswith(f"over the limit of {limit}")
    path.unlink()


def test_an_endless_pipe_is_refused(project):
    with subprocess.Popen(["yes", "A-1,T"], stdout=subprocess.PIPE) as endless:
        assert "64 MiB" in refusal("-", endless.stdout)


def test_a_folder_has_the_same_limits(project):
    (folder := project.root.parent / "tasks").mkdir()
    for n in range(10_001):
        (folder / f"{n}.md").write_text(f"---\ntitle: T{n}\n---\n")
    assert "10,000 tasks" in refusal(folder)
    for n in range(20):
        with (folder / f"{n}.md").open("a") as file:
            file.truncate(SIZE)
    assert "64 MiB" in refusal(folder)
