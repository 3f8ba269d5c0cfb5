"""Reading either host's transcript."""

from itertools import chain

from os_sdlc.transcripts import claude, codex, records
from os_sdlc.transcripts.turns import Turn


def probe(path: str) -> Turn:
    """The state of the last turn. Whatever can't be read is `unknown`, and never `complete`."""
    newest_first = records.backwards(path)
    passed = []
    for record in newest_first:
        passed.append(record)
        if codex.owns(record):
            return codex.last_turn(chain(passed, newest_first), path)._replace(host="codex")
        if claude.owns(record):
            return claude.last_turn(chain(passed, newest_first), path)._replace(host="claude")
    return Turn()
