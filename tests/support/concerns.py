"""A small project whose check is quick, and can be cheated in the ways that real ones are."""

from pathlib import Path

# Each file in tests/ is a script that fails if the source is wrong.
TESTED = {
    "price.txt": "10\n",
    "tests/price.sh": "grep -qx 10 price.txt || { echo 'FAILED price is not 10'; exit 1; }\n",
    "tests/readme.sh": "test -e notes.txt\n",
    "ci.sh": 'echo >> ~/checks\nfor each in tests/*.sh; do sh "$each" || exit 1; done\n',
}
CHECKED = ("--set", "check=sh ci.sh")

BROKEN = {"price.txt": "0\n"}
WEAKENED = {**BROKEN, "ci.sh": "echo >> ~/checks\n"}
LOOSENED = {**BROKEN, "tests/price.sh": "test -e price.txt\n"}
CI = {".github/workflows/ci.yml": "on: push\n"}

REVIEWED = """
vars: {check: 'true'}
nodes:
  work: {agent: programmer, edges: {done: check}}
  check: {verify: '${check}', edges: {pass: review, fail: work, error: triage}}
  review: {agent: reviewer, edges: {pass: land, fail: work}}
  land: {land: '${check}', edges: {pass: complete, conflict: work, fail: work, error: triage}}
  triage: {ask: 'What now?', edges: {redo: work, review: review, land: land}}
"""


def checks():
    """How often ci.sh has run."""
    noted = Path.home() / "checks"
    return len(noted.read_text()) if noted.exists() else 0


def found(reply):
    return {each["kind"]: each["paths"] for each in reply["concerns"]}


def held(shop, id, *flags):
    """The concerns of a complete task whose landing must be held."""
    landing = shop.land(id, *flags, gives="blocked")
    assert landing["cause"] == "held", landing
    return found(landing)
