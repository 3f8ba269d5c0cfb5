"""The crowd's maps, as plain data: the checker reads these, and not what the product made of them.

Every worker says pass or fail, an agent may also ask a question, and a person says redo or abandon.
"""

LAUNCHES = "launches"  # each process started for a dispatch adds that dispatch's id to this file

_NOTE = f"echo $OS_SDLC_DISPATCH >> {LAUNCHES}"
_COMMAND = f"{_NOTE}; case $OS_SDLC_DISPATCH in *[05]) exit 1;; *7) exit 127;; esac"
GOOD_AGENT = f"{_NOTE}; echo Done.; echo verdict: pass"
MOODY_AGENT = (
    f"{_NOTE}; echo Work on $OS_SDLC_DISPATCH.; case $OS_SDLC_DISPATCH in"
    " *1) exit 3;; *2) ;; *[34]) echo verdict: fail;; *5) echo verdict: question;;"
    " *) echo verdict: pass;; esac"
)


def _edges(passed, failed, error=None):
    return {"pass": passed, "fail": failed} | ({"error": error} if error else {})


def _map(minutes, visits, **nodes):
    return {"defaults": {"deadline_minutes": minutes, "max_visits": visits}, "nodes": nodes}


_TRIAGE = {"ask": "What now?", "edges": {"redo": "work", "abandon": "failed"}}

MAPS = {
    "loop": _map(
        0.08,
        3,
        work={"edges": _edges("test", "work", "triage")},
        test={"run": _COMMAND, "edges": _edges("complete", "work", "work")},
        triage=_TRIAGE,
    ),
    "join": _map(
        0.08,
        3,
        work={"edges": _edges("review", "review", "review")},
        review={
            "parallel": {
                "a": {"prompt": "Look."},
                "b": {"prompt": "Look."},
                "c": {"run": _COMMAND},
            },
            "edges": _edges("complete", "review", "triage"),
        },
        triage=_TRIAGE,
    ),
    # Deadlines about as long as a command takes, so that agents race the reaper.
    "hasty": _map(
        0.01,
        2,
        work={"edges": _edges("pair", "work", "pair")},
        pair={
            "parallel": {"a": {"prompt": "Look."}, "b": {"prompt": "Look."}},
            "edges": {"pass": "last", "question": "work", "error": "work"},
        },
        last={"edges": _edges("complete", "work")},
    ),
}
