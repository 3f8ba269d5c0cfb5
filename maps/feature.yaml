version: 1
name: feature
description: Plan, write failing tests, implement, run the checks, and review in parallel.

vars:
  check: make test # or for one task: os-sdlc start TASK --set check='pytest -q'

defaults:
  deadline_minutes: 20
  remind: true

nodes:
  plan:
    agent: planner
    prompt: |
      Plan this task. Change no files.

      Read the code that it touches, the tests nearby, and the project's notes for contributors.
      Look for what already exists and can be reused. Your handoff is all that the next agents get
      from you, so put in it:
      - the behaviour wanted, as cases that a test can check, edge cases and errors included;
      - the files and functions to change, and how, in order;
      - what you assumed, and what is out of scope.

      Choose the smallest change that does the whole task. Ask a `question` only if a wrong guess
      would waste the work; otherwise say `done`.
    edges: {done: tests, unclear: triage, error: triage}

  tests:
    agent: tester
    prompt: |
      Write tests for the cases in the plan, in the style and the place of the project's own.
      Don't implement the feature.

      Test behaviour that a user of the code can see, not how it is built. Run the new tests, and
      make sure that each fails because the feature is missing, not because of a slip in the test.

      Hand off the tests' names, the command that runs just them, and how each fails now. If the
      change has no behaviour to test, write none, and say why.
    edges: {done: implement, error: triage}

  implement:
    agent: programmer
    deadline_minutes: 45
    prompt: |
      Implement the plan, so that the new tests pass. If a check or a review sent the work back,
      begin with what it found, and mend each point or say why it is mistaken.

      Follow the conventions of the code around you, update the docs that the change outdates, and
      leave unrelated code alone. Never weaken, skip or delete a test to make it pass; if a test is
      wrong, correct it and say so.

      Run the tests that cover your change. The next step runs `${check}` on your work.
      Hand off what you changed and why, what you ran, and what a reviewer should look at hardest.
    edges: {done: check, error: triage}

  check:
    verify: ${check}
    deadline_minutes: 30
    edges: {pass: review, fail: implement, error: triage}

  review:
    parallel:
      correctness:
        agent: reviewer
        prompt: |
          Review the change for correctness. Change no files.

          Read the change itself (`git status`, `git diff HEAD`, new files, and any commits made for
          this task), not just its handoff. Does it do all that the task asks? Look for edge cases,
          error paths, broken callers, and tests that could not fail.

          Say `fail` only for what must be mended before merging. Give each such finding a file, a
          line, and the input that shows it. Put lesser remarks in the handoff of a `pass`.
      security:
        agent: reviewer
        prompt: |
          Review the change for security. Change no files.

          Read the change itself (`git status`, `git diff HEAD`, new files, and any commits made for
          this task). Follow untrusted input to queries, shells, paths, pages and parsers. Look for
          missing authorization, secrets in code or logs, and new dependencies.

          Say `fail` only for a weakness that this change adds or worsens. Give each a file, a line,
          and who could abuse it how. Otherwise say `pass`, and what you checked.
    edges: {pass: complete, fail: implement, error: triage}

  triage:
    ask: The work can't go on without you. Where should it pick up? Your note reaches the next agent.
    edges:
      plan: plan
      tests: tests
      implement: implement
      check: check
      review: review
      abandon: failed
