"""Small transcripts in each host's format."""

import json
from datetime import UTC, datetime


def user(content, **fields):
    return {"type": "user", "message": {"role": "user", "content": content}, **fields}


def assistant(block, stop_reason="end_turn", id="m1", **fields):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": id, "content": [block], "stop_reason": stop_reason}
    return {"type": "assistant", "message": message, **fields}


def call(name="Bash", **input):
    return assistant({"type": "tool_use", "name": name, "input": input}, "tool_use", id="m0")


def result(text, **fields):
    return user([{"type": "tool_result", "content": text}], **fields)


def backgrounded(task):
    return result(f"Command running in background with ID: {task}. Output is being written.")


def notified(task):
    return user(f"<task-notification>\n<task-id>{task}</task-id>\n</task-notification>")


def prompt(dispatch_id):
    return user(f"[os-sdlc dispatch {dispatch_id}]\nRun the command.")


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def header(**fields):
    return {"type": "session_meta", "payload": fields}


def lines(*records, at=None):
    stamp = {"timestamp": (at or datetime.now(UTC)).isoformat()}
    return "".join(json.dumps({**stamp, **each}, ensure_ascii=False) + "\n" for each in records)


def append(path, *records, at=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(lines(*records, at=at))
    return path
