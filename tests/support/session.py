"""A Claude Code session, as its hooks see it."""

import json
from pathlib import Path

from tests.support import transcripts


def shell_task(id, command):
    return {"id": id, "type": "shell", "status": "running", "command": command}


def agent_task(id):
    return {"id": id, "type": "subagent", "status": "running"}


class Session:
    def __init__(self, project, id="s1"):
        self.project = project
        self.id = id
        self.folder = Path.home() / ".claude/projects/shop"

    def transcript(self, agent=None):
        name = f"{self.id}/subagents/agent-{agent}" if agent else self.id
        return self.folder / f"{name}.jsonl"

    def write(self, agent, *records, at=None):
        return transcripts.append(self.transcript(agent), *records, at=at)

    def payload(self, event, **fields):
        common = {"session_id": self.id, "transcript_path": str(self.transcript())}
        return json.dumps(
            {"hook_event_name": event, "cwd": str(self.project.root), **common, **fields}
        )

    def fire(self, event, **fields):
        """What the hook printed: None for nothing."""
        result = self.project.run("hook", "claude", stdin=self.payload(event, **fields))
        assert (result.status, result.err) == (0, "")
        return result.json if result.out else None

    def agent_tool(self, event, dispatch_id, launch="t1", **fields):
        given = {"prompt": f"[os-sdlc dispatch {dispatch_id}]\nGo."}
        return self.fire(event, tool_name="Agent", tool_input=given, tool_use_id=launch, **fields)

    def launch(self, dispatch_id, agent):
        """Start a background agent."""
        assert self.agent_tool("PreToolUse", dispatch_id, agent) is None
        response = {"status": "async_launched", "agentId": agent}
        assert self.agent_tool("PostToolUse", dispatch_id, agent, tool_response=response) is None

    def bash(self, agent, command):
        return self.fire(
            "PreToolUse", agent_id=agent, tool_name="Bash", tool_input={"command": command}
        )

    def before_tool(self, agent, tool="Write", **given):
        return self.fire("PreToolUse", agent_id=agent, tool_name=tool, tool_input=given)

    def after_tool(self, agent, event="PostToolUse"):
        return self.fire(event, agent_id=agent, tool_name="Grep", tool_input={"pattern": "csv"})

    def stop(self, agent, message="Bye.", tasks=(), **fields):
        fields = {"last_assistant_message": message, "background_tasks": tasks, **fields}
        if not agent:
            return self.fire("Stop", **fields)
        path = str(self.transcript(agent))
        return self.fire("SubagentStop", agent_id=agent, agent_transcript_path=path, **fields)

    def notify(self, agent, status="completed", summary="finished", result=""):
        body = f"<status>{status}</status>\n<summary>{summary}</summary>\n<result>{result}</result>"
        prompt = f"<task-notification>\n<task-id>{agent}</task-id>\n{body}\n</task-notification>"
        return self.fire("UserPromptSubmit", prompt=prompt)


def context(output):
    return output["hookSpecificOutput"]["additionalContext"]


def denial(output):
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"
    return output["hookSpecificOutput"]["permissionDecisionReason"]
