"""What a headless Claude Code prints."""

from os_sdlc.hosts.output import Report
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.transcripts.fields import json_lines, part, text_at, total


def report(output: str) -> Report:
    results = [each for each in json_lines(output) if each.get("type") == "result"]
    if not results:
        return Report()
    result, cost = results[-1], results[-1].get("total_cost_usd")
    used = part(result, "usage")
    usage = Usage(
        cost if isinstance(cost, int | float) else None,
        total(used, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        total(used, "output_tokens"),
    )
    text = text_at(result, "result")
    if result.get("is_error"):  # `subtype` says "success" even after an API error
        return Report("", text or text_at(result, "subtype"), usage)
    return Report(text, None, usage)
