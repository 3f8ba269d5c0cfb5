"""Maps that several test modules use."""

# One agent node that can go round, and a person on its error edge.
SIMPLE = """
nodes:
  work:
    agent: programmer
    edges: {done: complete, again: work, error: triage}
  triage:
    ask: What now?
    edges: {redo: work, abandon: failed}
"""

REVIEW = """
nodes:
  review:
    parallel: {bugs: {}, security: {}}
    edges: {pass: complete, fail: fix, error: triage}
  fix: {edges: {done: review}}
  triage: {ask: Well, edges: {redo: review}}
"""

RESCUE = """
nodes:
  work: {deadline_minutes: 45, edges: {done: complete, error: rescue}}
  rescue: {host: codex, model: big, edges: {done: complete}}
"""

LINE = """
nodes:
  plan: {edges: {done: work}}
  work: {edges: {done: complete, again: work, error: rescue}}
  rescue: {edges: {done: work}}
"""
