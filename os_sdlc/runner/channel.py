"""Passing values between the two processes of a run."""

import pickle
import select
import socket
from typing import Any

_LENGTH_BYTES = 8


class Channel:
    """One end of a socket pair. Both ends are ours, so what arrives is trusted."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def send(self, value: object) -> None:
        data = pickle.dumps(value)
        self._end.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)

    def receive(self) -> Any:
        """Raises ConnectionError once the other end is closed, as `send` does."""
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self._end.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError("the other process has gone")
            data += more
        return data

    def has_news(self, timeout: float, *also: int) -> bool:
        """Whether `receive` would not wait. It returns early if one of `also` can be read."""
        poll = select.poll()
        for fd in (self._end.fileno(), *also):
            poll.register(fd, select.POLLIN)
        return any(fd == self._end.fileno() for fd, _ in poll.poll(timeout * 1000))

    def close(self) -> None:
        self._end.close()
