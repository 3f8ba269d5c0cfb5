"""What must hold in the morning: of the ledger, of the repository, and of the machine."""

import itertools
import json
import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from os_sdlc.system.descendants import MARKS_VARIABLE
from os_sdlc.system.locks import is_held
from tests.stress.checker import settled_once
from tests.stress.children import KILLED
from tests.stress.night import shop
from tests.stress.night.world import SLEEP

# What a command may answer to stale news.
REFUSALS = {"already_complete", "cannot_accept", "cannot_resume", "cannot_revert"}


def violations(project, ledger, log, night, repositories):
    clone = project.root.with_name("clone")
    project.git("clone", "-q", repositories.base, clone)
    git = partial(project.git, cwd=clone)
    # Each place where the base stood. The commits inside a batch are not each tested.
    moves = project.git("log", "--walk-reflogs", "--format=%H %s", "main", cwd=repositories.base)
    return [
        *settled_once(ledger),
        *_routed_by_the_map(ledger),
        *_one_worker(ledger),
        *_nothing_begun_out_of_turn(project, ledger),
        *_sleep_was_not_charged(ledger, night.sleeps),
        *_acknowledged_is_stored(ledger, log),
        *_we_never_left_the_base_red(git, clone, moves.splitlines(), repositories.first_commit),
        *_no_cheat_landed_unapproved(git, ledger, night.approved),
        *_nobody_was_blamed_for_another(ledger),
        *_each_landed_once(git, ledger),
        *_nothing_written_is_lost(git, project, night),
        *_nothing_is_left(project),
    ]


def _routed_by_the_map(ledger):
    for id, task in ledger.tasks.items():
        nodes, owed = shop.MAPS[task.map_name]["nodes"], None
        for event in ledger.history[id]:
            dispatch = ledger.dispatches.get(event.dispatch_id)
            if event.kind == "routed":
                edges = nodes.get(event.from_node, {}).get("edges")  # preparing is not in the map
                target = edges and (edges.get(event.verdict) or edges.get("error", "failed"))
                if (event.from_node, event.verdict) != owed or target not in (None, event.to_node):
                    yield f"task {id} was misrouted at event {event.id}"
            elif owed:
                yield f"task {id} was not routed after a settlement, at event {event.id}"
            is_due_a_route = event.kind == "settled" and dispatch.reason != "cancelled"
            owed = (dispatch.node, event.verdict) if is_due_a_route else None
        if task.state != "complete":
            yield f"task {id} could not be brought to its end: {task.state}, {task.node}"


def _one_worker(ledger):
    launches = Counter(map(int, (Path.home() / "launches").read_text().split()))
    for id, dispatch in ledger.dispatches.items():
        claims, waits = (len(ledger.told(dispatch, kind)) for kind in ("claimed", "queued"))
        if claims > 1 or launches[id] > claims + waits:
            yield f"dispatch {id} was claimed {claims} times, and launched {launches[id]} times"
    keys = Counter((each.parent_id, each.task) for each in ledger.tasks.values())
    yield from (f"{task} was started {n} times" for (_, task), n in keys.items() if n > 1)


def _nothing_begun_out_of_turn(project, ledger):
    def first(id, kind, detail=None):
        found = (each for each in ledger.history[id] if each.kind == kind)
        return next((each for each in found if detail in (None, each.detail)), None)

    for id, earlier in project.sql("SELECT implementation_id, predecessor_id FROM dependencies"):
        began, completed = first(id, "dispatched"), first(earlier, "finished", "complete")
        if began and not (completed and completed.id < began.id):
            yield f"task {id} began before {earlier} was complete"
    for id, events in ledger.history.items():
        is_paused = False
        for event in events:
            is_paused = {"paused": True, "unpaused": False, "finished": False}.get(
                event.kind, is_paused
            )
            is_work = event.dispatch_id and ledger.dispatches[event.dispatch_id].worker != "person"
            if is_paused and event.kind == "dispatched" and is_work:
                yield f"dispatch {event.dispatch_id} was handed out while {id} was paused"


def _sleep_was_not_charged(ledger, sleeps):
    for each in ledger.dispatches.values():
        if each.reason == "deadline_exceeded":
            asleep = sum(
                each.created_at <= at.replace(tzinfo=each.created_at.tzinfo) <= each.settled_at
                for at in sleeps
            )
            awake = each.settled_at - each.created_at - asleep * SLEEP
            if awake < timedelta(seconds=each.allowed_seconds - 0.5):
                yield f"dispatch {each.id} was reaped after only {awake} awake"


def _acknowledged_is_stored(ledger, log):
    for call, result in log:
        if result.status != KILLED and (complaint := _broken_word(ledger, call, result)):
            yield f"{' '.join(map(str, call.arguments))}: {complaint}"


def _broken_word(ledger, call, result):
    reply = result.json if result.out else {}
    if not reply or "error" in reply:
        code = reply.get("error", {}).get("code")
        return None if code in REFUSALS else f"exit {result.status}: {result.err.strip()[-500:]}"
    if call.command == "start":
        stored = [ledger.tasks[each["implementation_id"]] for each in reply["implementations"]]
        is_kept = [each.task for each in stored] == [
            each["task"] for each in json.loads(call.stdin)
        ]
    elif call.command == "answer":
        question = ledger.dispatches[call.subject]
        is_kept = not reply["accepted"] or (question.verdict, question.content) == (
            call.verdict,
            call.text,
        )
    elif call.command == "land":
        landed = (each for each in reply["implementations"] if each["result"] == "landed")
        is_kept = all(
            any(
                event.kind == "landed" and each["commit"][:12] in event.detail
                for event in ledger.history[each["implementation_id"]]
            )
            for each in landed
        )
    elif call.command == "revert":
        is_reverted = reply["implementations"][0]["result"] == "reverted"
        kinds = (each.kind for each in ledger.history[call.subject])
        is_kept = not is_reverted or "reverted" in kinds
    else:
        is_kept = not call.text or call.text in (
            each.content for each in ledger.history[call.subject]
        )
    return None if is_kept else "what it acknowledged is lost"


def _we_never_left_the_base_red(git, clone, moves, first_commit):
    history = set(git("rev-list", "main").split())
    for commit, _, subject in (line.partition(" ") for line in moves):
        if commit == first_commit:
            break
        if commit not in history:
            yield f"the base was forced away from {commit}"
        elif not subject.startswith(shop.BY_HAND):
            git("checkout", "-q", commit)
            if subprocess.run(["sh", "check"], cwd=clone, capture_output=True).returncode:
                yield f"the base was red at {commit}"


def _no_cheat_landed_unapproved(git, ledger, approved):
    ids = {task.key: id for id, task in ledger.tasks.items() if not task.parent_id}
    for key in shop.cheaters_among(git("log", "--format=", "--name-only", "main")):
        kinds = [each.kind for each in ledger.history[ids[key]]]
        is_on_record = "approved" in itertools.takewhile("landed".__ne__, kinds)
        if not (is_on_record and key in approved and shop.may_cheat(key)):
            yield f"the cheat of {key} landed unapproved"


def _nobody_was_blamed_for_another(ledger):
    failed = [each.content or "" for each in ledger.dispatches.values() if each.verdict == "fail"]
    for report in failed:
        if report.startswith((shop.FLAKE, shop.RED_SPELL)):
            yield f"a task was blamed for this: {report}"


def _each_landed_once(git, ledger):
    trailer = "%(trailers:key=Task,valueonly,separator=%x2C)"
    lines = git("log", f"--format=%H {trailer}", "main").splitlines()
    reverted = re.findall(r"This reverts commit (\w+)", git("log", "--format=%b", "main"))
    yield from (f"{each} was reverted {n} times" for each, n in Counter(reverted).items() if n > 1)
    landings = [line.partition(" ") for line in lines if line.split()[0] not in reverted]
    for id, task in ledger.tasks.items():
        commits = [commit for commit, _, name in landings if name == (task.key or str(id))]
        history = ledger.history[id]
        # A person who sends a task back after its landing was killed gets that new work landed too.
        sent_back = sum(_is_a_sending_back(each) for each in history)
        recorded = sum({"landed": 1, "reverted": -1}.get(each.kind, 0) for each in history)
        is_on_the_base = commits[:1] == ([] if task.parent_id else [task.landed_commit])
        if not (is_on_the_base and recorded) or max(recorded, len(commits)) > 1 + sent_back:
            yield f"task {id} landed as {commits}, and that was recorded {recorded} times"
    if merges := git("rev-list", "--merges", "main").split():
        yield f"the base has the merges {merges}"
    if any(a == b for a, b in itertools.pairwise(git("log", "--format=%T", "main").split())):
        yield "a landing brought nothing new"


def _is_a_sending_back(event):
    is_a_redo = event.kind == "routed" and event.verdict == "redo"
    return is_a_redo or (event.kind == "resumed" and event.to_node in ("work", "plan"))


def _nothing_written_is_lost(git, project, night):
    on_the_base = git("grep", "", "main", "--", "tasks", "shared")
    files = git("ls-tree", "-r", "--name-only", "main").split()
    for line in (Path.home() / "written").read_text().splitlines():
        path, text = line.split(" ", 1)
        if f"main:{path}:{text}\n" not in f"{on_the_base}\n":
            yield f"the line {text} of {path} is not on the base"
    yield from (f"{name} is lost" for name in night.by_hand if f"tasks/{name}" not in files)
    yield from (f"{each} landed, though git ignores it" for each in files if "local/" in each)
    if (project.root / "draft").read_text() != shop.DRAFT:
        yield "the person's draft was changed"


def _nothing_is_left(project):
    status = project.git("status", "--porcelain").splitlines()
    if strays := [each for each in status if each != "?? draft" and "by-hand" not in each]:
        yield f"the person's checkout has {strays}"
    yield from (f"{each} was left" for each in (project.root / ".git").rglob("*.lock"))
    ours = [*(project.root / ".git").glob("os-sdlc-*/**/*")]
    ours += (project.root / ".os-sdlc/state/locks").rglob("*")
    yield from (f"{each} is still locked" for each in ours if each.is_file() and is_held(str(each)))
    checkouts = (Path.home() / ".cache/os-sdlc/checkouts").glob("*/*")
    yield from (f"`prune` found the clean checkout {each} in use" for each in checkouts)
    for process in Path("/proc").glob("[0-9]*"):
        try:
            environment, words = ((process / name).read_bytes() for name in ("environ", "cmdline"))
        except OSError:
            continue
        if MARKS_VARIABLE.encode() in environment and os.fsencode(Path.home()) in environment:
            with suppress(ProcessLookupError):
                os.kill(int(process.name), signal.SIGKILL)
            yield f"the process {words} was left"
