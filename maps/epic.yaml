version: 1
name: epic
description: Plan, have a person approve the plan, ship each task onto one branch, then check and review the whole.

vars:
  check: make test # or: os-sdlc start TASK --map epic --set check='pytest -q'

defaults:
  deadline_minutes: 20
  remind: true

nodes:
  plan:
    agent: planner
    deadline_minutes: 30
    prompt: |
      Plan this work, and split it into tasks. Change no files. A person reads your handoff before
      anything is built. If they sent a plan back, begin with their note.

      Read the code that the work touches, the tests nearby, and the project's notes for
      contributors. Begin your handoff with the design that all tasks share: names, interfaces, what
      you assumed, and what is out of scope. Each task's agents get that, and their own task.

      Make each task one change that can be reviewed by itself, has its own tests, and leaves
      `${check}` passing. Give it a first line that suits a commit, and say when it is done. Each is
      built in its own worktree, so use `after` where one needs another's code, or both would rewrite
      the same lines. Prefer few tasks.

      If some tasks are complete already, list only what is left. Ask a `question` only if a wrong
      guess would waste the work; otherwise say `done`.
    edges: {done: approve, unclear: triage, error: triage}

  approve:
    ask: Build the tasks in this plan? To have it changed, choose revise, and say how in a note.
    edges: {build: build, revise: plan, abandon: failed}

  build:
    map: ship
    each: plan
    worktree: true
    set: {check: "${check}"}
    edges: {pass: check, fail: triage, error: triage}

  check:
    verify: ${check}
    deadline_minutes: 30
    edges: {pass: review, fail: mend, error: triage}

  review:
    agent: reviewer
    deadline_minutes: 30
    prompt: |
      Review the whole change. Change no files.

      Each task was reviewed by itself, so look for what no such review could see. Read the change
      itself, not just the handoffs. Does it do all that this task asks? Did anything fall between
      two tasks? Do the parts agree on names, formats and errors? Was anything built twice, or lost
      when a conflict was resolved? Do the docs describe the result?

      Say `fail` only for what must be mended before it lands. Give each such finding a file, a line,
      and the input that shows it. Put lesser remarks in the handoff of a `pass`.
    edges: {pass: complete, fail: mend, error: triage}

  mend:
    agent: programmer
    deadline_minutes: 45
    prompt: |
      The work of the plan's tasks is in your directory. A check, a review or a person sent it back:
      begin with what they found, and mend each point or say why it is mistaken.

      Never weaken, skip or delete a test to make it pass; if a test is wrong, correct it and say so.
      You need not commit. The next step runs `${check}` on your work.
      Hand off what you changed and why, and what you ran.
    edges: {done: check, error: triage}

  triage:
    ask: >-
      The work can't go on without you. Where should it pick up? Build takes up the tasks that are
      not complete, and check goes on without them. Your note reaches the next agents.
    edges: {plan: plan, build: build, mend: mend, check: check, abandon: failed}
