"""Finding a transcript from ids. Every id is checked before it goes into a pattern."""

import os
import re

from os_sdlc.transcripts import claude, records

_HOMES = {"claude": ("CLAUDE_CONFIG_DIR", "~/.claude"), "codex": ("CODEX_HOME", "~/.codex")}
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def home_of(host: str) -> str:
    variable, default = _HOMES[host]
    return os.path.abspath(os.environ.get(variable) or os.path.expanduser(default))


def is_id(text: str | None) -> bool:
    return bool(text and re.fullmatch(r"[\w-]{1,128}", text))


def _matching(folder: str, *patterns: str) -> list[str]:
    from glob import glob

    found = (name for pattern in patterns for name in glob(pattern, root_dir=folder))
    return [os.path.join(folder, name) for name in found]


def _changed_at(path: str) -> float:
    status = records.modified(path)
    return status.st_mtime if status else 0


def codex_rollout(home: str, thread_id: str) -> str | None:
    if not re.fullmatch(_UUID, thread_id):
        return None
    name = f"rollout-*-{thread_id}.jsonl"
    found = _matching(home, f"sessions/*/*/*/{name}", f"archived_sessions/{name}")
    return max(found, key=_changed_at, default=None)


def _project_of(subagents_transcript: str) -> str:
    return os.path.dirname(subagents_transcript.rpartition("/subagents/")[0])


def may_have_moved(path: str) -> bool:
    """Whether a session has begun in this subagent's project since it last wrote."""
    return _changed_at(_project_of(path)) > _changed_at(path)


def claude_transcript(home: str, agent_id: str, last_known: str | None) -> str | None:
    """An agent's newest transcript: `/clear` moves a running one to another session's folder."""
    if not is_id(agent_id):
        return None
    name = f"*/subagents/agent-{agent_id}.jsonl"
    if project := _project_of(last_known or ""):
        found = _matching(project, name)
    else:
        found = _matching(home, f"projects/*/{name}", f"projects/*/{agent_id}.jsonl")
    return max(found, key=_changed_at, default=None)


def claude_worker(
    home: str, session_id: str, dispatch_id: int, launch_id: str | None, since: float
) -> str | None:
    """The transcript of the one agent that was launched for the dispatch, or claimed it."""
    if not is_id(session_id):
        return None
    session = f"projects/*/{session_id}"
    found = _matching(home, f"{session}/subagents/agent-*.jsonl", f"{session}.jsonl")
    recent = [path for path in found if _changed_at(path) >= since]
    if launch_id:
        sure = [
            path for path in recent if claude.launch_details(path).get("toolUseId") == launch_id
        ]
    else:
        sure = [path for path in recent if _claimed(records.tail(path) or b"", dispatch_id)]
    return sure[0] if len(sure) == 1 else None


def _claimed(transcript: bytes, dispatch_id: int) -> bool:
    # The marker alone won't do: an agent launched twice has it twice, and one of the two was
    # refused. The one that got the claim ran the command and was shown the brief.
    command = rb'"command": ?"(?:[^"\\]|\\.)*?subagent[-_]start %d\b' % dispatch_id
    ran = re.search(command, transcript)
    return bool(ran) and b"# Dispatch %d: " % dispatch_id in transcript


def agent_in(path: str) -> str:
    """The id of the agent or session that a Claude Code transcript is named after."""
    return os.path.basename(path).removeprefix("agent-").removesuffix(".jsonl")
