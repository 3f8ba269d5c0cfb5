"""The brief: all that an agent needs for one dispatch, within a budget."""

from collections.abc import Iterator, Sequence

from os_sdlc.hosts.identity import marker
from os_sdlc.ledger import (
    concerns,
    dependencies,
    dispatches,
    events,
    families,
    handoffs,
    landings,
    maps,
    tasks,
)
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.events import Note
from os_sdlc.ledger.location import Location
from os_sdlc.model import (
    ERROR,
    MOST_FOLLOW_UPS,
    PASS,
    QUESTION,
    Dispatch,
    EventKind,
    Map,
    Node,
    State,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.model.phrases import concern_in_a_line, not_landed_in_words
from os_sdlc.text import duration, one_line, timestamp
from os_sdlc.workflow.briefs.quoting import (
    WHO_WROTE,
    Parts,
    Passage,
    Quoter,
    escaped,
    fit,
    judges,
    latest_handoffs,
)
from os_sdlc.workflow.engine.refusals import wrong_kind
from os_sdlc.workflow.kinds import kind_of, may_edit, readers_of, remote_for_review
from os_sdlc.workflow.steering.notes import quoted_notes
from os_sdlc.workflow.steps.explain import how_to_settle, outcome_line
from os_sdlc.workflow.workspace.preparation import is_preparation

BUDGET = 19_900
_MAX_HANDOFFS = 24
_MAX_PREDECESSORS = 10
_MAX_EXCHANGES = 5

_MAX_FROM_ABOVE = 8
_MAX_CHILDREN = 12
_MAX_FROM_CHILDREN = 16

_ONE_PART = (
    "Your job is only what is under 'The task' above. It is one part of what follows, and other "
    "agents do the other parts, perhaps at the same time. So this is background: don't do any "
    "other task that it lists."
)
_SUBJECTS = 5
_ONE_COMMIT = "All of the task's work lands as one commit."
_ONE_MORE_COMMIT = "What has changed since the last push goes to its pull request as one commit."
_ASKS_FOR_A_MESSAGE = (
    "If you change any file, put the message for that whole commit in your handoff, in a fenced "
    "block marked `commit`: a subject of up to 72 characters, a blank line, and why. The last such "
    "block counts."
)
_MEND_CONCERNS = (
    "os-sdlc found these by rule, and a person will see them. Undo what the task does not need. "
    "For the rest, say why in your handoff.\n"
)
_JUDGE_CONCERNS = (
    "os-sdlc found these by rule, and a person will see them. Judge each in your handoff: does the "
    "task need it, or does it hide a fault?\n"
)
_WHEN_TO_ASK = (
    "if the task is unclear, or can't be done without weakening a test or a check. That is no "
    "failure. Begin your handoff with what you need to know, and a person will answer"
)
_FOLLOW_UPS = (
    "If you noticed work outside this task, leave it, and list it in a fenced block marked "
    f"`follow-ups`: up to {MOST_FOLLOW_UPS} lines, each a task that is clear by itself.\n"
)
_POSTED = (
    "Your handoff may be posted on the task's pull request, without its `commit` and `follow-ups` "
    "blocks. Write it for those who will read it there, and put nothing private in it.\n"
)
_SAME_TASK = "These steps worked on the same task, before it was passed to this map."


def write_brief(
    tx: Transaction, dispatch: Dispatch, *, full: bool = False, location: Location | None = None
) -> str:
    """`location` is the ledger as the agent will see it, if the caller knows."""
    if dispatch.worker != Worker.AGENT:
        raise wrong_kind(tx, dispatch)
    task = tasks.get(tx, dispatch.task_id)
    map = maps.of(tx, task)
    node = maps.node_of(tx, dispatch)
    location = location or tx.location.seen_from(task.directory)
    quoter = Quoter(tx, dispatch, location, full)
    whole = quoter.whole
    deadline = timestamp(dispatch.deadline_at) if dispatch.deadline_at else "none"
    allowed = duration(dispatch.allowed_seconds or 0)
    gate = f"{location.command('gate')} --"
    parts: Parts = [
        marker(dispatch.id),
        f"# Dispatch {dispatch.id}: {escaped(one_line(node.name, 80))}\n",
        "You do one step of a larger task. Other agents do the steps before and after yours.",
        f"Work in: {escaped(task.directory)}",
        f"Deadline: {deadline} ({allowed} in all). Settle before then, or the dispatch fails.",
        f"Put `{gate}` before any long check, and see its result before you settle.",
    ]
    if check := map.vars.get("check", "").strip():
        on_its_own_lines = "\n" if "\n" in check else " "
        parts.append(Passage(f"The project's check command is:{on_its_own_lines}{check}", whole))
    if (owner := families.worktree_owner(tx, task)) and owner.worktree:
        diff = location.command("diff", owner.id)
        whose = "this task's own" if owner.id == task.id else "this worktree's whole"
        parts.append(f"`{diff}` shows {whose} change so far, committed or not.")
        parts.append("Don't use `git stash`: it is shared, and you may pop another agent's work.")
    if not dispatch.pending:
        parts.append(f"\n{escaped(outcome_line(dispatch))} Do no more work on it.")
    parts += ["\n## The task\n", "<task-text>", Passage(task.text.strip(), whole), "</task-text>"]
    if node.text:
        parts += ["\n## Your step\n", Passage(node.text, whole)]
    recent = dispatches.since_work_before(tx, task.id, dispatch.visit)
    steps = (each for each in recent if not is_preparation(each.kind))
    if before := [outcome_line(each) for each in steps if each.visit < dispatch.visit]:
        parts += ["\n## Why you are here\n", Passage("\n".join(before), whole, keep_end=True)]
    parts += _failed_landing(tx, dispatch, whole) if task.branch else []
    parts += _concerns(tx, owner, node, whole) if owner else []
    parts += from_above(quoter, task)
    parts += _predecessors(quoter)
    exchanges = _exchanges(tx, dispatch)[0 if full else -_MAX_EXCHANGES :]
    said = [each for exchange in exchanges for each in exchange]
    parts += _handoffs(quoter, but_for=said)
    parts += from_children(quoter, task) if map.submaps else []
    at_resuming = notes_from_above(tx, task)
    answers = [each.text for each in said if isinstance(each, Note)]
    own = events.notes_not_acted_on(tx, dispatch)
    at_resuming += [each for each in own if each.text not in answers]
    parts += _questions_and_answers(quoter, said)
    parts += _notes(quoter, "Notes from when the task was resumed", at_resuming)
    told = events.notes_of(tx, task.id)
    parts += _notes(quoter, "Notes for all who work on this task, oldest first", told)
    parts += about_the_list(map, node.name)
    if owner and owner.worktree and owner.text == task.text and may_edit(node):
        parts += _about_the_commit(owner, whole)
    own_verdicts = (name for name in node.verdicts if name != QUESTION)
    parts += [
        "\n## When you are done\n",
        "Choose a verdict:",
        Passage("\n".join(f"- {one_line(name)}" for name in own_verdicts), whole),
        f"- {QUESTION} ({_WHEN_TO_ASK})",
        f"- {ERROR} (only if you could not do your step; say what stopped you)\n",
        "Your handoff is all that later steps will know of your work. Say what you did and found, "
        "and what the next step needs to know.\n",
        *([_POSTED] if _may_be_posted(tx, task, node) else []),
        _FOLLOW_UPS,
        how_to_settle(location, dispatch, node, full=full),
        "Then end your turn. Don't start the next step.",
    ]
    return fit(parts, None if full else BUDGET)


def _may_be_posted(tx: Transaction, task: Task, node: Node) -> bool:
    """A review goes into the body. Whoever works while feedback has no answer may give that."""
    top = [task, *families.ancestors(tx, task)][-1]  # only this one can have a pull request
    if judges(node) and task.text == top.text and remote_for_review(maps.of(tx, top)):
        return True
    asked = max(landings.feedback_given(tx, top.id).values(), default=0)
    return any(asked > each.answered for each in landings.published(tx, [top.id]).values())


def _failed_landing(tx: Transaction, dispatch: Dispatch, whole: str) -> Parts:
    """What a person's `land` found, for the agent that the work was then sent back to."""
    attempt = landings.attempt_of(tx, dispatch.task_id)
    if not (attempt and attempt.is_mendable and attempt.visit < dispatch.visit):
        return []
    if events.follows_an_agent(tx, dispatch, attempt.visit):
        return []
    words = f"{not_landed_in_words(str(attempt.detail))}\n\n{attempt.content}"
    return ["\n## Why it did not land\n", Passage(words, whole)]


def _concerns(tx: Transaction, owner: Task, node: Node, whole: str) -> Parts:
    if not (found := concerns.of_task(tx, owner.id)):
        return []
    lines = []
    for each in found:
        lines.append(f"- {concern_in_a_line(each.kind, each.detail, each.paths)}")
        lines += [f"      {line}" for line in each.detail.splitlines()[1:]]
    advice = _MEND_CONCERNS if may_edit(node) else _JUDGE_CONCERNS
    return ["\n## Concerns about the change so far\n", advice, Passage("\n".join(lines), whole)]


def _exchanges(tx: Transaction, reader: Dispatch) -> list[list[Dispatch | Note]]:
    """Each visit's questions, followed by the answers: notes of `answer`, or of `resume`."""
    history = dispatches.history(tx, reader.task_id)
    earlier = {each.id: each for each in history if each.visit < reader.visit}
    if not any(each.asked for each in earlier.values()):
        return []
    questions: dict[int, list[Dispatch]] = {}  # these two are by the visit that asked
    answers: dict[int, list[Dispatch | Note]] = {}
    asking = 0
    for number, event in enumerate(events.history(tx, reader.task_id)):
        ended = event["kind"] == EventKind.SETTLED and earlier.get(event["dispatch_id"] or 0)
        if event["kind"] == EventKind.NOTED and asking:
            note = Note(number, event["source"], event["content"] or "")
            answers.setdefault(asking, []).append(note)
        if not ended or ended.state != State.COMPLETE:
            continue
        if ended.asked:
            questions.setdefault(asking := ended.visit, []).append(ended)
        elif ended.worker == Worker.AGENT and ended.visit != asking:
            asking = 0
        elif ended.worker == Worker.PERSON and asking and handoffs.get(tx, ended.id).content:
            answers.setdefault(asking, []).append(ended)
    return [[*questions[visit], *given] for visit, given in answers.items()]


def _questions_and_answers(quoter: Quoter, said: Sequence[Dispatch | Note]) -> Parts:
    """For every later agent, since a reviewer too must know what a person has decided."""
    parts: Parts = []
    for each in said:
        if isinstance(each, Dispatch):
            parts += quoter.handoff(each)
        else:
            parts += quoted_notes([each], quoter.whole)
    return ["\n## Questions so far, each with its answer\n", WHO_WROTE, *parts] if parts else []


def _handoffs(quoter: Quoter, but_for: Sequence[Dispatch | Note]) -> Parts:
    latest = latest_handoffs(quoter.tx, quoter.reader.task_id, quoter.reader.visit)
    if not (earlier := [each for each in latest if each not in but_for]):
        return []
    heading = "\n## Handoffs so far, oldest first\n"
    return [heading, WHO_WROTE, *quoter.handoffs(earlier, _MAX_HANDOFFS)]


def _predecessors(quoter: Quoter) -> Parts:
    """For the task's first agent, and for one that takes its place if it fails."""
    tx = quoter.tx
    earlier = dependencies.predecessors(tx, quoter.reader.task_id)
    if not earlier or events.follows_an_agent(tx, quoter.reader):
        return []
    shown = earlier if quoter.full else earlier[-_MAX_PREDECESSORS:]
    parts: Parts = [
        "\n## The tasks that came before this one\n",
        f"They are background: don't do them again. {WHO_WROTE}",
        *quoter.left_out(len(earlier) - len(shown)),
    ]
    for each in shown:
        parts += quoter.task(each)
        if last := handoffs.last_of_an_agent(tx, each.id):
            parts += quoter.handoff(dispatches.get(tx, last))
    return parts


def _notes(quoter: Quoter, heading: str, given: Sequence[Note]) -> Parts:
    if not given:
        return []
    return [f"\n## {heading}\n", WHO_WROTE, *quoted_notes(given, quoter.whole, full=quoter.full)]


def _about_the_commit(task: Task, whole: str) -> Parts:
    from os_sdlc.system.git import git_or_nothing

    log = ("log", "--no-merges", "--no-show-signature", "--format=%s", f"--max-count={_SUBJECTS}")
    subjects = git_or_nothing(str(task.worktree), *log, task.base_branch.ref, "--").splitlines()
    what = _ONE_MORE_COMMIT if task.pull_request else _ONE_COMMIT
    parts: Parts = ["\n## The commit message\n", f"{what} {_ASKS_FOR_A_MESSAGE}"]
    if subjects:
        examples = "\n".join(f"    {one_line(each, 100)}" for each in subjects)
        parts += [
            "Follow the style of the latest subjects on its base:\n",
            Passage(examples, whole),
        ]
    return parts


def about_the_list(map: Map, node: str) -> Parts:
    asked = dict.fromkeys(kind_of(each).asks_of_source for each in readers_of(map, node))
    return ["\n## The list of tasks\n", *asked] if asked else []


def from_above(quoter: Quoter, task: Task) -> Parts:
    """Each ancestor's task, and its handoffs from before its children began."""
    if not (line := list(_awaiting(quoter.tx, task))):
        return []
    parts: Parts = []
    said = {task.text}
    for parent, awaiting in reversed(line):
        parts += [] if parent.text in said else quoter.task(parent)
        said.add(parent.text)
        found = latest_handoffs(quoter.tx, parent.id, awaiting.visit)
        parts += quoter.handoffs(found, max(2, _MAX_FROM_ABOVE // len(line)))
    heading, what = ("The larger task", _ONE_PART) if len(said) > 1 else ("Before", _SAME_TASK)
    return [f"\n## {heading}\n", f"{what} {WHO_WROTE}", *parts] if parts else []


def notes_from_above(tx: Transaction, task: Task) -> list[Note]:
    """A note that came with `resume` is for the next agents, and those are the children's."""
    line = _awaiting(tx, task)
    return sorted(note for _, awaiting in line for note in events.notes_not_acted_on(tx, awaiting))


def _awaiting(tx: Transaction, task: Task) -> Iterator[tuple[Task, Dispatch]]:
    """Each ancestor, the parent first, with its dispatch that waits for the one below."""
    while task.parent_id and task.parent_dispatch_id:
        awaiting = dispatches.get(tx, task.parent_dispatch_id)
        yield (task := tasks.get(tx, task.parent_id)), awaiting


def from_children(quoter: Quoter, task: Task) -> Parts:
    """The fewer they are, the more of each one's handoffs. Those that fell short come first."""
    children = _latest_children(quoter.tx, task.id, quoter.reader.visit)
    if not children:
        return []
    children.sort(key=lambda each: (each.state == TaskState.COMPLETE, not each.begun))
    shown = children if quoter.full else children[:_MAX_CHILDREN]
    parts: Parts = [
        "\n## What this task's children did\n",
        f"Each is followed by its last handoffs, and `{quoter.whole}` has all. {WHO_WROTE}",
        *quoter.left_out(len(children) - len(shown)),
    ]
    for child in shown:
        own_words = child if child.text != task.text else child._replace(text="The same task.")
        parts += quoter.task(own_words, f' state="{child.state}"')
        found = _what_it_said(quoter.tx, child)
        for each in found if quoter.full else found[-(_MAX_FROM_CHILDREN // len(shown)) :]:
            parts += quoter.handoff(each)
    return parts


def _latest_children(tx: Transaction, id: int, before_visit: int) -> list[Task]:
    """Those of the latest visit to each node that had any."""
    history = (each for each in dispatches.history(tx, id) if each.visit < before_visit)
    latest = {e.node: e for e in history if e.worker == Worker.CHILDREN and e.started_at}
    return [child for each in latest.values() for child in families.children_of(tx, each)]


def _what_it_said(tx: Transaction, child: Task) -> list[Dispatch]:
    """Its handoffs, with its own children's. A command that passed has little to tell."""
    found = latest_handoffs(tx, child.id, child.visit + 1)
    if any(each.worker == Worker.CHILDREN for each in found):
        below = _latest_children(tx, child.id, child.visit + 1)
        found = sorted(found + [said for each in below for said in _what_it_said(tx, each)])
    said = [each for each in found if each.worker != Worker.COMMAND or each.verdict != PASS]
    return said or found
