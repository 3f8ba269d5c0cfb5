version: 1
name: bugfix
description: Reproduce a bug with a failing test, fix it, run the checks, and review.

vars:
  check: make test # or for one task: os-sdlc start TASK --map bugfix --set check='pytest -q'

defaults:
  deadline_minutes: 20
  remind: true

nodes:
  reproduce:
    agent: tester
    prompt: |
      Reproduce this bug as the smallest test that fails, beside the project's own tests. Don't fix it.

      Run the test, and make sure that it fails in the way that the report describes. Hand off its
      name, the command that runs just it, its output, and what you learned of the cause.

      If you can't make the bug happen, say `not_reproduced`, with what you tried and what you would
      need to know.
    edges: {reproduced: fix, not_reproduced: triage, error: triage}

  fix:
    agent: programmer
    deadline_minutes: 45
    prompt: |
      Find the cause of the bug, and fix it there, not where it shows. If a check or a review sent
      the work back, begin with what it found, and mend each point or say why it is mistaken.

      Look for the same mistake elsewhere, and mend and test that too. Leave unrelated code alone.
      Never weaken, skip or delete a test to make it pass.

      Run the tests that cover your change. The next step runs `${check}` on your work.
      Hand off the cause, the fix, and what you ran.
    edges: {done: check, error: triage}

  check:
    verify: ${check}
    deadline_minutes: 30
    edges: {pass: review, fail: fix, error: triage}

  review:
    agent: reviewer
    prompt: |
      Review the fix. Change no files.

      Read the change itself (`git status`, `git diff HEAD`, new files, and any commits made for this
      task), not just its handoff. Does it remove the cause, or hide the symptom? Would the new test
      fail without it? What else depends on the behaviour that changed?

      Say `fail` only for what must be mended before merging. Give each such finding a file, a line,
      and the input that shows it. Put lesser remarks in the handoff of a `pass`.
    edges: {pass: complete, fail: fix, error: triage}

  triage:
    ask: The work can't go on without you. Where should it pick up? Your note reaches the next agent.
    edges: {reproduce: reproduce, fix: fix, check: check, review: review, abandon: failed}
