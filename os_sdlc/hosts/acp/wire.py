"""JSON-RPC on lines, with a peer that may print anything."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from os_sdlc.hosts.session import LONGEST_LINE, Stdin
from os_sdlc.model import Json

_NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}
_LONGEST_ID = 256

OnAnswer = Callable[[Json], None]


class Wire:
    def __init__(self, stdin: Stdin, on_noise: Callable[[bytes], None]) -> None:
        self._stdin, self._on_noise = stdin, on_noise
        self._line = bytearray()
        self._serial = 0
        self._awaited: dict[int, OnAnswer] = {}

    def ask(self, method: str, params: Json, then: OnAnswer) -> None:
        """`then` gets the whole answer, which has a `result` or an `error`."""
        self._serial += 1
        self._awaited[self._serial] = then
        self._send(id=self._serial, method=method, params=params)

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def answer(self, request: Json, result: Json | None) -> None:
        """None says that we lack the method. An agent would wait for ever for no answer."""
        id = request.get("id")
        if isinstance(id, int | str) and len(str(id)) <= _LONGEST_ID:
            self._send(
                id=id, **{"error": _NO_SUCH_METHOD} if result is None else {"result": result}
            )

    def close(self) -> None:
        self._stdin.close()

    def calls_in(self, data: bytes) -> Iterator[Json]:
        """The peer's requests and notifications. Its answers go to whoever asked."""
        *ends, start = data.split(b"\n")
        for end in ends:
            self._line += end
            message = self._take_line()
            if "method" in message:
                yield message
            elif isinstance(id := message.get("id"), int) and id in self._awaited:
                self._awaited.pop(id)(message)
            elif id is None and "error" in message and self._awaited:  # it could not read ours
                self._awaited.popitem()[1](message)
        if len(self._line) > LONGEST_LINE:
            self.drop_unfinished()
        self._line += start

    def drop_unfinished(self) -> None:
        self._noise(len(self._line))
        self._line = bytearray()

    def _take_line(self) -> Json:
        # Noise with no new line of its own runs into the next message.
        for start in sorted({self._line.find(b"{"), self._line.rfind(b'{"jsonrpc"')} - {-1}):
            with suppress(ValueError, RecursionError):
                message: Json = json.loads(self._line[start:].decode(errors="replace"))
                if "jsonrpc" in message:
                    self._noise(start)
                    self._line = bytearray()
                    return message
        self.drop_unfinished()
        return {}

    def _noise(self, length: int) -> None:
        if words := self._line[: min(length, 2000)].strip():
            self._on_noise(bytes(words))

    def _send(self, **message: object) -> None:
        self._stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
