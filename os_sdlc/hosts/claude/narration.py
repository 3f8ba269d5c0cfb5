"""Claude Code's stream-json and its transcripts, in words. Both hold the API's messages."""

import re
from collections.abc import Iterator

from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.hosts.narration import Deed, Narrator, deed, text_in, tool_call
from os_sdlc.model import Json
from os_sdlc.model.log_rows import EntryKind

_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_NO_OUTPUT = "(Bash completed with no output)"
_IN_THE_BACKGROUND = r"Command (running in|(did not complete .* and )?was moved to the) background"


class ClaudeNarrator(Narrator):
    def owns(self, record: Json) -> bool:
        return "type" in record and bool({"session_id", "sessionId", "parentUuid"} & record.keys())

    def narrate(self, record: Json) -> Iterator[Deed]:
        for each in self._deeds(record):
            if record.get("parent_tool_use_id"):
                each.details["subagent"] = True
            yield each

    def _deeds(self, record: Json) -> Iterator[Deed]:
        kind, content = record.get("type"), part(record, "message").get("content")
        if kind == "result" and record.get("is_error"):
            yield from self.closing_error(text_at(record, "result") or text_at(record, "subtype"))
        elif kind == "system":
            yield from _of_the_system(record)
        elif kind == "assistant" and (record.get("error") or record.get("isApiErrorMessage")):
            yield self.error(text_in(content))
        elif isinstance(content, list):
            for block in (each for each in content if isinstance(each, dict)):
                if block.get("type") == "tool_use":
                    yield self._call(block)
                elif block.get("type") == "tool_result":
                    yield from self._result(block)
                elif kind == "assistant":
                    yield deed(EntryKind.SAID, text_at(block, "text"))

    def _call(self, block: Json) -> Deed:
        name, given = text_at(block, "name"), part(block, "input")
        if name == "SubagentHandback":
            return deed(EntryKind.SAID, text_at(given, "message"))
        if name == "Bash":
            call = deed(EntryKind.COMMAND, text_at(given, "command"))
        elif name in _EDITORS:
            call = deed(
                EntryKind.EDIT, text_at(given, "file_path") or text_at(given, "notebook_path")
            )
        else:
            call = tool_call(name, given)
        self.remember(f"{'ran' if name == 'Bash' else 'used'} {text_at(block, 'id')}", call.text)
        return call

    def _result(self, block: Json) -> Iterator[Deed]:
        id, failed = text_at(block, "tool_use_id"), bool(block.get("is_error"))
        text = re.sub(r"</?tool_use_error>", "", text_in(block.get("content")))
        command, other = self.memory.pop(f"ran {id}", None), self.memory.pop(f"used {id}", "")
        if command is None:
            if failed:
                yield deed(EntryKind.RESULT, text, call=other, failed=True, exit_status=None)
            return
        status = None if failed else 0  # a command that was refused has none
        if failed and (exited := re.match(r"Exit code (\d{1,3})\b\n?", text)):
            status, text = int(exited[1]), text[exited.end() :]
        elif re.match(_IN_THE_BACKGROUND, text):
            status, text = None, "It goes on in the background."
        text = text.removeprefix(_NO_OUTPUT)
        yield deed(EntryKind.RESULT, text, call=command, failed=failed, exit_status=status)


def _of_the_system(record: Json) -> Iterator[Deed]:
    subtype = record.get("subtype")
    if subtype in ("api_retry", "api_error"):
        why = text_at(part(record, "error"), "formatted") or text_at(record, "error")
        yield deed(EntryKind.ERROR, f"{why or 'A request failed'}; trying again")
    elif subtype == "model_fallback":
        yield deed(EntryKind.ERROR, text_at(record, "content"))
    elif subtype == "compact_boundary":
        yield deed(EntryKind.NOTICE, "The host compacted the conversation.")
