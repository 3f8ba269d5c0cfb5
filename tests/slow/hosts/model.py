"""A scripted model, served as the APIs of Anthropic, OpenAI (Responses and Chat) and Gemini.

Each conversation is played by a generator. It yields replies, and is sent what the host has said
since its last one. `cast` picks the generator from the conversation's prompt. A reply is a `Say`, a
`Call`, or one of `refusals`. A resumed session goes on with the generator that it had.
"""

import json
import re
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.slow.hosts.refusals import Fail, Refusal


class Say(NamedTuple):
    text: str
    input_tokens: int = 100


class Call(NamedTuple):
    name: str
    input: dict | str
    input_tokens: int = 100  # a huge number makes the host compact
    remark: str = ""  # what the model says before it calls


def text_of(value):
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, dict):
        keys = ("text", "content", "output", "encrypted_content", "parts", "functionResponse")
        keys += ("response", "error")
        return text_of([value[key] for key in keys if key in value])
    return value if isinstance(value, str) else ""


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def codex_message(text, phase):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "phase": phase, "content": content}


class Model:
    def __init__(self, cast):
        self.errors = []
        self.requests = []
        self._cast = cast
        self._players = {}
        self._servers = []

    def serve(self, listener):
        server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.model = listener, self
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def reply(self, conversation, host, heard):
        try:
            if conversation in self._players:
                return self._players[conversation].send(heard)
            self._players[conversation] = self._cast(host, heard)
            return next(self._players[conversation])
        except StopIteration:
            return Say("Nothing more.")
        except Exception as error:  # a failed assertion in a script must fail its test
            self.errors.append(error)
            return Fail(400)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.partition("?")[0]
        self.server.model.requests.append(body)
        with suppress(ConnectionError):  # a host that is killed hangs up
            if path == "/v1/messages":
                self._claude(body)
            elif path == "/v1/responses":
                self._codex(body)
            elif path.endswith("/chat/completions"):
                self._chat(body, host=path.split("/")[1])
            elif path.lower().endswith("generatecontent"):
                self._gemini(body, streams="stream" in path)
            else:
                self._refuse(Fail(404), None)

    def _ask(self, conversation, host, items, is_ours):
        since = max((at + 1 for at, item in enumerate(items) if is_ours(item)), default=0)
        return self.server.model.reply(conversation, host, text_of(items[since:]))

    def _refuse(self, refusal, host):
        status, error, headers = refusal.response(host)
        self._start(status, "application/json", headers)
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def _start(self, status, content_type, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, events):
        self._start(200, "text/event-stream")
        for kind, fields in events:
            data = json.dumps({"type": kind, **fields})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def _claude(self, body):
        messages = body["messages"]
        if not body.get("tools") or "Respond with TEXT ONLY" in text_of(messages[-1]):
            reply = Say("<summary>A summary.</summary>")  # a side query, or a compaction
        else:
            who = (self.headers.get(f"x-claude-code-{each}-id") for each in ("agent", "session"))
            conversation = next(filter(None, who))
            reply = self._ask(conversation, "claude", messages, lambda m: m["role"] == "assistant")
        if isinstance(reply, Refusal):
            return self._refuse(reply, "claude")
        blocks = []
        if isinstance(reply, Say) or reply.remark:
            text = reply.text if isinstance(reply, Say) else reply.remark
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": text}))
        if isinstance(reply, Call):
            block = {"type": "tool_use", "id": new_id("toolu"), "name": reply.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.input)}
            blocks.append((block, delta))
        usage = {"input_tokens": reply.input_tokens, "output_tokens": 20}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": []}
        ending = {"stop_reason": "end_turn" if isinstance(reply, Say) else "tool_use"}
        return self._stream(
            [
                ("message_start", {"message": {**message, "model": body["model"], "usage": usage}}),
                *(
                    event
                    for index, (block, delta) in enumerate(blocks)
                    for event in (
                        ("content_block_start", {"index": index, "content_block": block}),
                        ("content_block_delta", {"index": index, "delta": delta}),
                        ("content_block_stop", {"index": index}),
                    )
                ),
                ("message_delta", {"delta": ending, "usage": usage}),
                ("message_stop", {}),
            ]
        )

    def _codex(self, body):
        def is_ours(item):
            return item.get("role") == "assistant" or item["type"].endswith("_call")

        reply = self._ask(self.headers["thread-id"], "codex", body["input"], is_ours)
        if isinstance(reply, Refusal):
            return self._refuse(reply, "codex")
        if isinstance(reply, Say):
            item = codex_message(reply.text, "final_answer")
        elif isinstance(reply.input, str):
            item = {"type": "custom_tool_call", "input": reply.input}
        else:
            arguments = json.dumps(reply.input)
            item = {"type": "function_call", "namespace": "collaboration", "arguments": arguments}
        if isinstance(reply, Call):
            item |= {"name": reply.name, "call_id": new_id("call")}
        items = [item]
        if isinstance(reply, Call) and reply.remark:
            items.insert(0, codex_message(reply.remark, "commentary"))
        response = {"id": new_id("resp")}
        usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
        return self._stream(
            [
                ("response.created", {"response": response}),
                *(
                    (
                        "response.output_item.done",
                        {"output_index": at, "item": {"id": new_id("item"), **each}},
                    )
                    for at, each in enumerate(items)
                ),
                ("response.completed", {"response": {**response, "usage": usage}}),
            ]
        )

    def _ask_by_marker(self, host, body, messages, own_role):
        """These hosts name no conversation, but each of theirs is a dispatch's."""
        if not body.get("tools"):
            return Say("A title.")
        conversation = (host, re.search(r"\[os-sdlc dispatch \d+\]", text_of(messages))[0])
        messages = [each for each in messages if each["role"] != "system"]
        return self._ask(conversation, host, messages, lambda each: each["role"] == own_role)

    def _send_data(self, *chunks):
        self._start(200, "text/event-stream")
        self.wfile.write("".join(f"data: {each}\n\n" for each in chunks).encode())

    def _chat(self, body, host):
        reply = self._ask_by_marker(host, body, body["messages"], "assistant")
        if isinstance(reply, Refusal):
            return self._refuse(reply, host)
        is_a_call = isinstance(reply, Call)
        message = {"role": "assistant", "content": reply.remark if is_a_call else reply.text}
        if is_a_call:
            function = {"name": reply.name, "arguments": json.dumps(reply.input)}
            call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
            message["tool_calls"] = [call]
        choice = {"index": 0, "finish_reason": "tool_calls" if is_a_call else "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        whole = {"id": new_id("chat"), "created": 1, "model": body["model"], "usage": usage}
        if not body.get("stream"):
            self._start(200, "application/json")
            answer = {**whole, "choices": [{**choice, "message": message}]}
            return self.wfile.write(json.dumps(answer).encode())
        chunk = {**whole, "choices": [{**choice, "delta": message}]}
        return self._send_data(json.dumps({**chunk, "object": "chat.completion.chunk"}), "[DONE]")

    def _gemini(self, body, streams):
        reply = self._ask_by_marker("gemini", body, body["contents"], "model")
        if isinstance(reply, Refusal):
            return self._refuse(reply, "gemini")
        text = reply.remark if isinstance(reply, Call) else reply.text
        parts = [{"text": text}] if text else []
        if isinstance(reply, Call):
            parts.append({"functionCall": {"name": reply.name, "args": reply.input}})
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
        answer = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        if streams:
            return self._send_data(answer)
        self._start(200, "application/json")
        return self.wfile.write(answer.encode())
