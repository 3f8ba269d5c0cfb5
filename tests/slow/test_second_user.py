"""Another user of the machine reads nothing of a night that is running."""

import os
import subprocess

from tests.support.browser import serve
from tests.support.programs import eventually, missing
from tests.support.project import finish

NOBODY = 65534
MARK = "payroll-of-march"
MAP = """
nodes:
  work: {edges: {done: check}}
  check: {verify: cat work.txt, edges: {pass: review}}
  review: {edges: {done: complete}}
"""
AGENT = """
cat | tee work.txt
if [ $OS_SDLC_NODE = review ]; then
  cp work.txt "$OS_SDLC_ROOT/.os-sdlc/handoffs/3.md"; touch "$HOME/waiting"; read _ < "$HOME/go"
fi
echo 'verdict: done'
"""
ASK = r"""
exec 3<> /dev/tcp/127.0.0.1/$0
printf 'GET %s HTTP/1.0\r\nHost: 127.0.0.1\r\n%b\r\n' "$1" "$2" >&3; cat <&3
"""


def test_a_second_user_reads_nothing_by_file_or_by_port(project, tmp_path):
    if os.geteuid():
        missing("root, which alone can become a second user,")

    def run_as(user, *command):
        options = {"user": user, "group": user, "extra_groups": [], "cwd": tmp_path}
        return subprocess.run(command, capture_output=True, text=True, **options).stdout

    def found_by(user):
        return set(run_as(user, "grep", "-rlD", "skip", MARK, ".").split())

    for folder in (tmp_path, tmp_path / "home", tmp_path / "tmp", project.root):
        folder.chmod(0o755)
    project.write("../public.txt", MARK).chmod(0o644)
    os.mkfifo(tmp_path / "home/go")
    project.start(MAP, "--worktree", task=f"Add an export to the page\n\nIt is for the {MARK}.")
    project.ok("subagent-start", project.begin(task=MARK))  # an orchestrator's, beside the run
    night = project.spawn("run", 1, "--agent-command", AGENT, umask=0o022)
    site = serve(project, umask=0o022)
    eventually((tmp_path / "home/waiting").exists, timeout=90)

    for place in ("state/ledger.db", "/logs/", "/handoffs/", "/worktrees/1/", "/checkouts/"):
        assert place in " ".join(found_by(0))
    assert found_by(NOBODY) == {"./public.txt"}
    listed = run_as(NOBODY, "ps", "-e", "-ww", "e", "-o", "args")
    assert ("os-sdlc web" in listed, MARK in listed, site.secret in listed) == (True, False, False)
    for path in ("/", "/implementations/1", "/implementations/1/log"):
        ask = ("bash", "-c", ASK, str(site.port), path)
        assert MARK in run_as(0, *ask, f"X-Os-Sdlc-Secret: {site.secret}\\r\\n")
        refusal = run_as(NOBODY, *ask)
        assert (" 403 " in refusal, MARK in refusal) == (True, False)
    (tmp_path / "home/go").write_text("\n")
    assert finish(night).status == 0
