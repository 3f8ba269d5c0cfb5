"""The report of a night, and its commands, pasted as they are."""

import re
from textwrap import dedent

from tests.support.commands import commands_in

MAP = """
name: night
vars: {check: sh ci.sh}
nodes:
  work: {agent: programmer, edges: {done: review, error: triage}}
  review: {agent: reviewer, edges: {pass: land, fail: work}}
  land: {land: '${check}', edges: {pass: complete, fail: work, error: triage}}
  triage: {ask: 'What now?', edges: {redo: work, land: land, abandon: failed}}
"""
BY_HAND = "name: by-hand\nvars: {check: sh ci.sh}\nnodes: {work: {edges: {done: complete}}}"
CHECK = 'if [ -e Shaky ] && mkdir "$HOME/flaked"; then echo "FAILED by chance"; exit 1; fi\n'
AGENT = """
    brief=$(cat); echo 'cost_usd: 0.25' >&2
    say() { echo "$2"; echo "verdict: $1"; exit; }
    [ $OS_SDLC_NODE = review ] && say pass 'It is fine.'
    case $OS_SDLC_TASK in
      Held*) mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml;;
      Unclear*) case $brief in *'YOUR ANSWER'*) ;; *) say question 'Euros or dollars?';; esac;;
      Doomed*) [ -e ~/mended ] || exit 3;;
      Clashing*|First*) echo "$OS_SDLC_TASK" > notes.txt;;
    esac
    echo "$OS_SDLC_TASK" > "${OS_SDLC_TASK%% *}"
    case $OS_SDLC_TASK in First*) printf '```follow-ups\\n- Tidy the notes\\n```\\n';; esac
    say done 'Did it.'
"""


def test_a_night_of_twelve_fits_a_screen_and_its_commands_work(shop, project):
    shop.commit({"ci.sh": CHECK})
    run = ("run", "--agent-command", f"sh {project.write('../agent.sh', dedent(AGENT))}")
    night, by_hand = project.write("../night.yaml", MAP), project.write("../hand.yaml", BY_HAND)

    def start(task, map=night):
        project.ok("start", f"{task} change to the shop", "--map", map, "--worktree")

    for task in ("First", "Held", "Unclear", "Second", "Third", "Fourth", "Fifth", "Sixth", "Last"):
        start(task)
    start("Doomed", by_hand)
    start("Clashing", by_hand)
    ending = project.run(*run, "--jobs", 2).out.partition("\nThis run: ")[2]
    assert ending.startswith("3 need you, 1 failed, 7 landed. It cost $4.75.")
    assert "With no concern: tasks 1, 4, 5, 6, 7, 8 and 9." in ending
    start("Shaky")
    project.run(*run, 12)
    shop.land(11, gives="conflict")

    report = project.ok("report")
    ids = {
        name: [row["implementation_id"] for row in report[name]]
        for name in ("needs_you", "failed", "landed", "active")
    }
    landed = [12, 1, 4, 5, 6, 7, 8, 9]
    assert ids == {"needs_you": [2, 3, 11], "failed": [10], "landed": landed, "active": []}
    assert report["cost_usd"] == 5.25
    text = project.run("report").out
    assert len(text.splitlines()) <= 48
    assert "flaky: the check failed, and then passed on the same tree\n" in text
    assert re.search(
        rf"flaky.*{shop.tip()[:12]}, 1 file \(\+1 -0\), passed review, \$0.50", text, re.S
    )

    project.write("../home/mended", "")
    for command in (*commands_in(text), *re.findall("undo: (.*)", text)[-1:]):
        assert project.paste(command).status == 0, command
    assert project.run(*run, "--jobs", 2).status == 0
    assert project.paste("os-sdlc land 10 11").status == 0
    assert {"Held", "Unclear", "Doomed", "Clashing", "Tidy"} <= shop.files()
    assert "Last" not in shop.files()
    report = project.ok("report")
    assert [report[name] for name in ("needs_you", "failed", "follow_ups")] == [[], [], []]
