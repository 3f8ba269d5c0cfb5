"""What a headless Codex prints."""

from os_sdlc.hosts.output import Report
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.transcripts.fields import json_lines, part, text_at, total


def report(output: str) -> Report:
    report = Report()
    for event in json_lines(output):
        if part(event, "item").get("type") == "agent_message":
            report = report._replace(message=text_at(part(event, "item"), "text"))
        elif event.get("type") == "turn.failed":
            report = report._replace(error=text_at(part(event, "error"), "message") or "failed")
        elif event.get("type") == "turn.completed":
            used = part(event, "usage")
            usage = Usage(None, total(used, "input_tokens"), total(used, "output_tokens"))
            report = report._replace(usage=usage)
    return report
