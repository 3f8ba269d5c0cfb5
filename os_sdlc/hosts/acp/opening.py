"""Opening a session, and choosing its mode, model and effort, before the first prompt."""

from collections.abc import Generator
from typing import NamedTuple

from os_sdlc.hosts.acp.profile import Profile
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.hosts.roles import ROLES
from os_sdlc.model import Json

PROTOCOL_VERSION = 1

# It yields a method and its parameters, and is sent the answer.
Dialogue = Generator[tuple[str, Json], Json, None]


class Wishes(NamedTuple):
    directory: str
    session_id: str | None = None  # to go on with
    agent: str | None = None
    model: str | None = None
    effort: str | None = None


class CannotOpen(Exception):
    def __init__(self, what: str, error: Json) -> None:
        self.what, self.error = what, error


class Opening:
    def __init__(self, wishes: Wishes, profile: Profile) -> None:
        self._wishes, self._profile = wishes, profile
        self._offered: Json = {}
        self.session_id = ""
        self.version = ""
        self.can_be_resumed = False
        self.remarks: list[str] = []

    def dialogue(self) -> Dialogue:
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = _result("it could not start", (yield "initialize", hello))
        if agent.get("protocolVersion") != PROTOCOL_VERSION:
            message = f"it speaks version {agent.get('protocolVersion')!r:.20} of the protocol"
            raise CannotOpen("it could not start", {"message": message})
        self.version = text_at(part(agent, "agentInfo"), "version")
        self.can_be_resumed = bool(part(agent, "agentCapabilities").get("loadSession"))
        yield from self._open()
        yield from self._choose_mode()
        yield from self._choose_model()
        yield from self._choose_effort()

    def _open(self) -> Dialogue:
        where: Json = {"cwd": self._wishes.directory, "mcpServers": []}
        if earlier := self._wishes.session_id:
            answer = yield "session/load", {**where, "sessionId": earlier}
        else:
            answer = yield "session/new", where
        self._offered = _result("it could not open a session", answer)
        self.session_id = earlier or text_at(self._offered, "sessionId")

    def _choose_mode(self) -> Dialogue:
        modes, option = part(self._offered, "modes"), self._option("mode")
        current = text_at(modes, "currentModeId") or text_at(option, "currentValue")
        offered = _values(modes.get("availableModes"), "id") + _values(option.get("options"))
        agent, asking = self._wishes.agent, self._profile.asking_mode
        if self._profile.agents_are_modes and agent and (agent in offered or agent not in ROLES):
            wanted = agent
        elif asking in offered and not current.endswith("plan"):  # the person's, and stricter
            wanted = str(asking)
        else:
            return
        if wanted != current:
            answer = yield "session/set_mode", {"sessionId": self.session_id, "modeId": wanted}
            _result(f"it has no mode or agent {wanted}", answer)

    def _choose_model(self) -> Dialogue:
        if not (model := self._wishes.model):
            return
        answer = yield self._setting(text_at(self._option("model"), "id") or "model", model)
        if "error" in answer and not self._option("model"):
            answer = yield "session/set_model", {"sessionId": self.session_id, "modelId": model}
        self._offered |= _result(f"it has no model {model}", answer)  # efforts go with the model

    def _choose_effort(self) -> Dialogue:
        if not (effort := self._wishes.effort):
            return
        if option := self._option("thought_level"):
            _result(f"it has no effort {effort}", (yield self._setting(option.get("id"), effort)))
        else:
            self.remarks.append(f"It offers no choice of effort, so {effort} was not set.")

    def _setting(self, id: object, value: str) -> tuple[str, Json]:
        params = {"sessionId": self.session_id, "configId": id, "value": value}
        return "session/set_config_option", params

    def _option(self, category: str) -> Json:
        options = self._offered.get("configOptions")
        for each in options if isinstance(options, list) else ():
            if isinstance(each, dict) and category in (each.get("category"), each.get("id")):
                return each
        return {}


def _values(choices: object, key: str = "value") -> list[str]:
    listed = choices if isinstance(choices, list) else []
    return [text_at(each, key) for each in listed if isinstance(each, dict)]


def _result(if_not: str, answer: Json) -> Json:
    if "error" in answer:
        raise CannotOpen(if_not, part(answer, "error"))
    return part(answer, "result")
