"""`logs -f` beside the real hosts: under the runner, and as an orchestrator's subagents."""

import json
import re
from threading import Thread

import pytest

from tests.slow.hosts.model import Call, Fail, Say
from tests.slow.hosts.parts import casting, orchestrating, settle, shell

MAP = """
nodes:
  work: {agent: programmer, edges: {done: check}}
  check: {run: "printf 'all \\\\033[2Jgood'", edges: {pass: complete, fail: failed}}
"""
ALLOWED = {"permissions": {"allow": ["Write", "Bash(os-sdlc gate -- sh check.sh)"]}}
# The check goes on only once its first line has been seen, which a host never shows by itself.
CHECK = "echo compiling; until [ -e seen ]; do sleep 0.1; done; echo 3 passed\n"
STORY = """\
  I will look ␛[31mfirst.
  $ ls missing
    │ ls: cannot access 'missing': No such file or directory
    ✗ exit 2
  edit export.py
  $ os-sdlc gate -- sh check.sh
    │ compiling
    │ 3 passed
  $ os-sdlc subagent-stop 1 --verdict done <<'END'
    What I did and found.
    END
  Finished.
✓ work: done after Ns

── check · dispatch 2 · command
  $ printf 'all \\033[2Jgood'
    │ all ␛[2Jgood
✓ check: pass after Ns (exit 0)

Task 1: complete
"""


def steady(text):
    text = re.sub(r" · [\d :-]+ ─*", "", re.sub(r"END_\w+", "END", text))
    return re.sub(r"after \d+s", "after Ns", text)


def write(host, path):
    if host == "claude":
        return Call("Write", {"file_path": str(path), "content": "x\n"})
    patch = f"*** Begin Patch\n*** Add File: {path.name}\n+x\n*** End Patch"
    return Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}));")


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("under", ["the runner", "an orchestrator"])
def test_following_reads_alike_on_every_host(project, stage, host, under):
    def agent(host, id, brief):
        if under == "an orchestrator":
            brief = yield shell(host, f"os-sdlc subagent-start {id}")
        yield shell(host, "ls missing")._replace(remark="I will look \x1b[31mfirst.")
        yield write(host, project.root / "export.py")
        yield shell(host, "os-sdlc gate -- sh check.sh")
        yield from settle(host, id, brief)
        yield Say("Finished.")

    def watch():
        for line in follower.stdout:
            seen.append(line)
            if "│ compiling" in line:
                project.write("seen", "")

    project.write("check.sh", CHECK)
    project.write(".claude/settings.local.json", json.dumps(ALLOWED))
    project.start(MAP)
    follower, seen = project.spawn("logs", 1, "-f"), []
    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    if under == "the runner":
        stage.run(lambda host, brief: agent(host, 1, brief), "os-sdlc", "run", "--host", host)
    else:
        project.ok("setup", host)
        stage.session(host, casting(orchestrating(background=False), agent))
    assert follower.wait(30) == 0
    watcher.join()

    for text in ("".join(seen), project.run("logs", 1).out):
        unhurried = re.sub(r"(?m)^….*\n", "", steady(text))
        assert "── work · dispatch 1 · " in unhurried
        assert unhurried.endswith(STORY)


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_the_hosts_error_is_told_once_and_is_not_the_agents_words(project, stage, host):
    def refused(host, brief):
        while True:
            yield Fail(429)

    project.start(MAP)
    stage.run(refused, "os-sdlc", "run", "--host", host)

    entries = project.ok("logs", 1)["entries"]
    [error] = [each for each in entries if each["kind"] == "error"]
    assert "429" in error["text"]
    assert "said" not in [each["kind"] for each in entries]
    assert [each["failed"] for each in entries[-2:]] == [True, True]
