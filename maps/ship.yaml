version: 1
name: ship
description: Implement, run the checks, review, and land on the base branch.

vars:
  check: make test # or: os-sdlc start TASK --map ship --set check='pytest -q'

defaults:
  deadline_minutes: 20
  remind: true

nodes:
  implement:
    agent: programmer
    deadline_minutes: 45
    prompt: |
      Do the task, with tests for the behaviour that you add or change. If a check, a review or a
      landing sent the work back, begin with what it found, and mend each point or say why it is
      mistaken. The check runs in a clean checkout, on your work together with all that has landed
      since you began. It sees no file that git ignores, and nothing that you installed by hand.

      Follow the conventions of the code around you, update the docs that the change outdates, and
      leave unrelated code alone. Never weaken, skip or delete a test to make it pass; if a test is
      wrong, correct it and say so. You need not commit.

      Run the tests that cover your change. The next step runs `${check}` on your work.
      Hand off what you changed and why, what you ran, and what a reviewer should look at hardest.
    edges: {done: check, error: triage}

  check:
    verify: ${check}
    deadline_minutes: 30
    max_visits: 10
    edges: {pass: review, fail: implement, error: triage}

  review:
    agent: reviewer
    max_visits: 10
    prompt: |
      Review the change. Change no files. If you pass it, it lands with no further review.

      Read the change itself, not just its handoff. Does it do all that the task asks, and nothing
      else? Look for edge cases, error paths, broken callers, tests that could not fail, and
      untrusted input that reaches a query, a shell, a path or a page. If a conflict was resolved,
      make sure that what both sides meant is still there.

      Say `fail` only for what must be mended before it lands. Give each such finding a file, a line,
      and the input that shows it. Put lesser remarks in the handoff of a `pass`.
    edges: {pass: land, fail: implement, error: triage}

  land:
    land: ${check}
    deadline_minutes: 30
    max_visits: 10
    edges: {pass: complete, conflict: resolve, fail: implement, error: triage}

  resolve:
    agent: programmer
    prompt: |
      The base branch has moved, and merging it into this work left conflicts. The landing's handoff
      names the files.

      Edit each so that it keeps what both sides meant, and leave no conflict marker. Don't commit,
      and don't abort the merge: the next landing finishes it. Then run `${check}`.
      Hand off how you resolved each conflict, for the reviewer.
    edges: {done: review, error: triage}

  triage:
    ask: The work can't go on without you. Where should it pick up? Your note reaches the next agent.
    edges: {implement: implement, review: review, land: land, abandon: failed}
