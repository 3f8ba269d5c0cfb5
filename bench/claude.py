"""Transcripts and hook payloads, in the shapes that Claude Code writes."""

import json
import os
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

KB, MB = 1000, 1000_000
_SOURCE_LINE = '    rows = [dict(zip(header, line.split(","))) for line in lines]\n'


class Agent(NamedTuple):
    id: str
    session: Path  # the folder of its parent's session

    @classmethod
    def in_session(cls, session):
        return cls(f"a{uuid4().hex[:16]}", session)

    @property
    def transcript(self):
        return self.session / "subagents" / f"agent-{self.id}.jsonl"

    def work(self, dispatch_id, size):
        """Write a transcript of at least `size` bytes that ends in the middle of its turn."""
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        calls = cycle([self._tool_call(lines) for lines in (5, 120, 30)])
        with self.transcript.open("wb") as file:
            file.write(self._record("user", f"[os-sdlc dispatch {dispatch_id}]\nBegin."))
            while file.tell() < size:
                file.write(next(calls))
            file.write(self._tool_call(60))
            file.flush()
            os.fsync(file.fileno())  # or a timed commit would wait for it

    def finish(self):
        with self.transcript.open("ab") as file:
            text = [{"type": "text", "text": "Settled."}]
            file.write(self._record("assistant", text, stop_reason="end_turn"))

    def stop_payload(self, directory):
        fields = {
            "session_id": self.session.name,
            "transcript_path": f"{self.session}.jsonl",
            "cwd": str(directory),
            "permission_mode": "default",
            "agent_id": self.id,
            "agent_type": "programmer",
            "hook_event_name": "SubagentStop",
            "stop_hook_active": False,
            "agent_transcript_path": str(self.transcript),
            "last_assistant_message": "Settled.",
            "background_tasks": [],
        }
        return json.dumps(fields)

    def tool_payload(self, event, directory):
        fields = {
            "session_id": self.session.name,
            "transcript_path": f"{self.session}.jsonl",
            "cwd": str(directory),
            "agent_id": self.id,
            "hook_event_name": event,
            "tool_name": "Bash",
            "tool_input": {"command": "cat export.py"},
        }
        response = {"tool_response": {"stdout": _SOURCE_LINE * 120}}
        return json.dumps(fields | response if event == "PostToolUse" else fields)

    def _tool_call(self, lines):
        id = f"toolu_{uuid4().hex[:24]}"
        use = {"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": "export.py"}}
        result = {"type": "tool_result", "tool_use_id": id, "content": _SOURCE_LINE * lines}
        usage = {"input_tokens": 12, "cache_read_input_tokens": 48210, "output_tokens": 96}
        reply = self._record(
            "assistant", [use], id=f"msg_{id}", stop_reason="tool_use", usage=usage
        )
        return reply + self._record("user", [result])

    def _record(self, role, content, **message):
        record = {
            "parentUuid": str(uuid4()),
            "isSidechain": True,
            "agentId": self.id,
            "type": role,
            "message": {"role": role, "content": content, **message},
            "uuid": str(uuid4()),
            "timestamp": datetime.now(UTC).isoformat("T", "milliseconds").replace("+00:00", "Z"),
            "userType": "external",
            "sessionId": self.session.name,
            "gitBranch": "main",
        }
        return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def new_session(lab):
    return lab.folder() / ".claude" / "projects" / "shop" / str(uuid4())
