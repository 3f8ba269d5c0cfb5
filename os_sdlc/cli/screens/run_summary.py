"""How a run ended, and what to type next."""

from collections.abc import Iterator

from os_sdlc.model.phrases import with_excerpt
from os_sdlc.model.rows import RunRow, RunSummary
from os_sdlc.text import one_line
from os_sdlc.views.wording import dollars, failure_words, pointers


def summary_text(summary: RunSummary, run_command: str) -> str:
    blocks = ["\n".join(_lines(row)) for row in summary["implementations"]]
    if stopped := summary["stopped"]:
        go_on = " && ".join(filter(None, (summary["resume"], run_command)))
        blocks.append(f"Stopped early: {stopped}\nTo go on, with the same flags: {go_on}")
    return "\n" + "\n\n".join(blocks) if blocks else "No implementation is active."


def _lines(row: RunRow) -> Iterator[str]:
    state = "waits for you" if row["question"] else row["implementation_state"]
    cost = f" ({dollars(row['cost_usd'])})" if row["cost_usd"] else ""
    yield f"Implementation {row['implementation_id']}, {state}{cost}: {one_line(row['task'], 50)}"
    yield f"  {row['work_location']['summary']}"
    for why in row["why"]:
        yield f"  {with_excerpt(why)}"
        yield from (f"  {label}: {target}" for label, target in pointers(why))
    could_not_go_on = row["cut_short"] and row["current_node"] and not row["why"]
    if could_not_go_on and (failure := row["last_failure"]):
        yield f"  last failure: {failure_words(failure)}: {failure['detail']}"
        yield from (f"  {label}: {target}" for label, target in pointers(row))
    if row["question"]:
        yield f"  {one_line(row['question'])}"
    yield from (f"    {command}" for command in row["commands"])
