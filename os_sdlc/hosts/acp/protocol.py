"""The protocol as agents really speak it: JSON-RPC on lines, tool calls and errors.

A peer may print anything. It tells of each tool call in pieces, and no two agents put the facts in
the same place. None gives the cause of an error, or a limit's reset, as a field.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, NamedTuple

from os_sdlc.hosts import causes
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.records import objects_in, part, text_at
from os_sdlc.hosts.session import LONGEST_LINE, Stdin
from os_sdlc.model import Json
from os_sdlc.text import one_line

_NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}
_LONGEST_ID = 256

OnAnswer = Callable[[Json], None]

# From a launcher of ours, before the agent starts: which models the person's settings name.
NAMED_MODELS = "_os-sdlc/named_models"

EXECUTE = "execute"
READING = ("read", "search")
EDITING = ("edit", "delete", "move")
_NAMES_A_PATH = re.compile(
    r"((file|move|absolute|dir|old|new|target)_?)?paths?|filename|destination", re.I
)
_NAMES_A_FOLDER = ("dir_path", "directory", "workdir", "cwd")

_LOGIN_NEEDED = -32000
_RETRY = r"(?:retry|reset|try again) (?:after|in) ((?:[\d.]{1,9} ?[hms][a-z]*,? ?)+)"
_OF_ITS_OWN_FILES = r"\b(ENOSPC|EACCES|EPERM|EROFS|ENOENT|EMFILE)\b"
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class Tokens(Enum):
    """What the usage in the answer to a prompt covers."""

    UNKNOWN = auto()  # too little to add up, such as only the last call to the model
    TURN = auto()
    SESSION = auto()
    IN_CHUNKS = auto()  # there is none, but each call to the model has its own in a chunk


class Profile(NamedTuple):
    asking_mode: str | None = "default"  # the mode in which it asks us before it acts
    agents_are_modes: bool = False  # whether a person's own agents can be chosen as modes
    picks_a_model: bool = False  # it falls back to a hosted model, and does not say so
    title_is_the_command: bool = False  # elsewhere a call's title may be the model's own words
    notice_prefixes: tuple[str, ...] = ()  # these begin the host's words, sent as the model's
    error_prefix: str | None = None  # the notice that, as a turn's last, means that it failed
    tokens: Tokens = Tokens.TURN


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


class Call(NamedTuple):
    kind: str = ""
    title: str = ""
    command: str = ""
    paths: tuple[str, ...] = ()
    folder: str = ""  # in which a command is to run

    def updated(self, news: "Call") -> "Call":
        return Call._make(new or old for new, old in zip(news, self, strict=True))

    def in_words(self) -> str:
        if self.command:
            return self.command
        if self.paths and self.kind in EDITING:
            return self.paths[0]
        return f"{self.kind} {self.paths[0]}" if self.paths else self.title or "(unnamed)"


def call_in(told: Json, profile: Profile) -> Call:
    kind, title, given = text_at(told, "kind"), text_at(told, "title"), told.get("rawInput")
    command = part(told, "rawInput").get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if kind == EXECUTE and profile.title_is_the_command:
        command = title
    paths = dict.fromkeys(_paths_in([told.get("locations"), told.get("content"), given]))
    folder = next(filter(None, (text_at(part(told, "rawInput"), e) for e in _NAMES_A_FOLDER)), "")
    return Call(kind, title, command if isinstance(command, str) else "", tuple(paths), folder)


def _paths_in(value: Any, depth: int = 6) -> Iterator[str]:
    """A patch may touch and rename more files than its call's `locations` show."""
    if isinstance(value, list) and depth:
        for each in value:
            yield from _paths_in(each, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            if _NAMES_A_PATH.fullmatch(key):
                named = each if isinstance(each, list) else [each]
                yield from (path for path in named if isinstance(path, str) and path)
            yield from _paths_in(each, depth - 1)


def output_in(told: Json) -> str:
    raw, blocks = part(told, "rawOutput"), told.get("content")
    texts = (text_at(part(each, "content"), "text") for each in objects_in(blocks))
    text = text_at(raw, "output") if "output" in raw else "\n".join(filter(None, texts))
    lines = (text or text_at(raw, "message")).strip("\n").split("\n")
    return "\n".join(line.rstrip() for line in lines)  # one that ran in a terminal is padded


def exit_status_in(told: Json) -> int | None:
    raw = part(told, "rawOutput")
    for each in (raw, part(raw, "metadata"), *objects_in(raw.get("contents"))):
        for status in (each.get("exitCode"), each.get("exit")):
            if isinstance(status, int):
                return status
    return None


def words_of(error: Json) -> str:
    data = error.get("data")
    details = text_at(part(error, "data"), "details") or (json.dumps(data) if data else "")
    message = text_at(error, "message")
    is_news = details and message != details and "errorName" not in details
    return one_line(f"{message}: {details}" if is_news else message or "an unnamed error", 1000)


def diagnosis_of(error: Json, now: datetime) -> Diagnosis:
    """For the error that answered a prompt."""
    if error.get("code") == _LOGIN_NEEDED:
        return causes.LOGGED_OUT
    code, words = error.get("code"), f"{words_of(error)} {json.dumps(error.get('data'))[:2000]}"
    if re.search(_OF_ITS_OWN_FILES, words):
        return causes.UNEXPLAINED
    status = code if isinstance(code, int) and code > 0 else None
    diagnosis = causes.by_status(status, words)
    if wait := re.search(_RETRY, words, re.IGNORECASE):
        spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", wait[1].lower())
        seconds = sum(float(count) * _SECONDS.get(unit, 0) for count, unit in spans)
        if diagnosis.cause == causes.LIMIT_THAT_RESETS.cause and seconds < 366 * 86400:
            return causes.LIMIT_THAT_RESETS._replace(resets_at=now + timedelta(seconds=seconds))
    return diagnosis


def diagnosis_at_the_start(error: Json) -> Diagnosis:
    """For an error before any prompt, when the model's API has not been asked."""
    says_so = causes.by_wording(words_of(error)) == causes.LOGGED_OUT
    is_logged_out = says_so or error.get("code") == _LOGIN_NEEDED
    return causes.LOGGED_OUT if is_logged_out else causes.UNEXPLAINED
