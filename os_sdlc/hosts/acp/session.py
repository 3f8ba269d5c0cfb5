"""One conversation with an agent: open a session, prompt, answer what it asks, and end.

`end_turn` proves nothing: it also ends a turn that failed, or was refused something.
"""

from collections.abc import Generator
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from os_sdlc.hosts.acp import protocol
from os_sdlc.hosts.acp.follower import Diary, Follower
from os_sdlc.hosts.acp.policy import Policy
from os_sdlc.hosts.acp.protocol import Profile, Wire
from os_sdlc.hosts.causes import LOGGED_OUT, UNEXPLAINED, Diagnosis
from os_sdlc.hosts.permissions import ROLES
from os_sdlc.hosts.records import objects_in, part, text_at
from os_sdlc.hosts.session import Conversation, Report, Stdin
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json
from os_sdlc.model.replies import EntryKind

PROTOCOL_VERSION = 1

# It yields a method and its parameters, and is sent the answer.
Dialogue = Generator[tuple[str, Json], Json, None]

OPENING_SECONDS = 120  # a busy machine has been seen to take 35
MOST_PROMPTS_AFTER_REFUSALS = 5
_NOT_RUN = "Your last tool call was not run, so that you read this first. Repeat it if it fits."


class Wishes(NamedTuple):
    directory: str
    session_id: str | None = None  # to go on with
    agent: str | None = None
    model: str | None = None
    effort: str | None = None


class CannotOpen(Exception):
    def __init__(self, what: str, error: Json, why: Diagnosis | None = None) -> None:
        self.what, self.error = what, error
        self.why = why or protocol.diagnosis_at_the_start(error)


class Opening:
    def __init__(self, wishes: Wishes, profile: Profile) -> None:
        self._wishes, self._profile = wishes, profile
        self._offered: Json = {}
        self.session_id = ""
        self.version = ""
        self.model = ""  # the one that it says it will use
        self.can_be_resumed = False
        self.remarks: list[str] = []
        self.named_models: Json = {}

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
        current = text_at(self._option("model"), "currentValue")
        self.model = (
            self.model or current or text_at(part(self._offered, "models"), "currentModelId")
        )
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
        listed = _values(modes.get("availableModes"), "id")
        offered = listed + _values(option.get("options"))
        agent, asking = self._wishes.agent, self._profile.asking_mode
        if self._profile.agents_are_modes and agent and (agent in offered or agent not in ROLES):
            wanted = agent
        elif asking in offered and not current.endswith("plan"):  # the person's, and stricter
            wanted = str(asking)
        else:
            return
        if wanted == current:
            return
        answer = None
        if option and wanted not in listed:
            answer = yield self._setting(option.get("id"), wanted)
        if answer is None or "error" in answer:
            answer = yield "session/set_mode", {"sessionId": self.session_id, "modeId": wanted}
        self._offered |= _result(f"it has no mode or agent {wanted}", answer)

    def _choose_model(self) -> Dialogue:
        agents = part(self.named_models, "agents")
        agents_own = text_at(agents, text_at(self._option("mode"), "currentValue"))
        if not (model := self._wishes.model or agents_own):
            self._require_a_named_model()
            return
        answer = yield self._setting(text_at(self._option("model"), "id") or "model", model)
        if "error" in answer and not self._option("model"):
            answer = yield "session/set_model", {"sessionId": self.session_id, "modelId": model}
        result = _result(f"it has no model {model}", answer)
        self._offered |= result  # efforts go with the model
        if not ("configOptions" in result and self._option("model")):  # what it offered is stale
            self.model = model

    def _require_a_named_model(self) -> None:
        """The first prompt would send the person's work to whoever hosts it."""
        chosen = text_at(self._option("model"), "currentValue")
        named = text_at(self.named_models, "model")
        has_a_named_provider = chosen.partition("/")[0] in self.named_models.get("providers", ())
        if not self._profile.picks_a_model or (chosen == named if named else has_a_named_provider):
            return
        remedy = f"log in for {named}, or name another" if named else "set `model` in its settings"
        message = f"nobody named it, so nothing was sent; fix: {remedy}"
        # It has no login for any model that was named, so the next task would fare the same.
        raise CannotOpen(f"it chose the model {chosen}", {"message": message}, LOGGED_OUT)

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
        for each in objects_in(self._offered.get("configOptions")):
            if category in (each.get("category"), each.get("id")):
                return each
        return {}


def _values(choices: object, key: str = "value") -> list[str]:
    """An option's choices may come in groups."""
    groups = objects_in(choices)
    members = (each for group in groups for each in objects_in(group.get("options")))
    return [text_at(each, key) for each in (*groups, *members)]


def _result(if_not: str, answer: Json) -> Json:
    if "error" in answer:
        raise CannotOpen(if_not, part(answer, "error"))
    return part(answer, "result")


class AcpSession(Conversation):
    def __init__(
        self, prompt: str | None, wishes: Wishes, profile: Profile, policy: Policy
    ) -> None:
        """With no prompt, it only opens a session."""
        self._prompt, self._profile, self._policy = prompt, profile, policy
        self._is_resumed = bool(wishes.session_id)
        self.opening = Opening(wishes, profile)
        self._has_begun = self._is_in_a_turn = self._is_winding_down = False
        self._ending: Report | None = None
        self._notes = ""  # for which its turn is being cancelled
        self._refusals = 0

    def start(self, stdin: Stdin) -> None:
        self._diary = Diary(self.supervisor.log)
        self._wire = Wire(stdin, self._diary.noise)
        self._follower = Follower(self._profile, self._diary)
        dialogue = self.opening.dialogue()
        self._wire.ask(*next(dialogue), partial(self._go_on_opening, dialogue))

    def feed(self, data: bytes) -> None:
        for message in self._wire.calls_in(data):
            method, params = message["method"], part(message, "params")
            if method == "session/request_permission":
                self._wire.answer(message, {"outcome": self._decide(params)})
            elif method == protocol.NAMED_MODELS and self._profile.picks_a_model:
                self.opening.named_models = params
            elif method != "session/update":
                self._wire.answer(message, None)
            # Before the first prompt, a session that is loaded tells its past again.
            elif self._is_in_a_turn and params.get("sessionId") == self.opening.session_id:
                self._follower.take(part(params, "update"))

    def report(self) -> Report:
        report = self._ending or self._follower.report()
        report = report._replace(model=self.opening.model or None)
        can_go_on = self.opening.can_be_resumed and self._has_begun
        return report.in_session(self.opening.session_id) if can_go_on else report

    def tick(self, seconds: float) -> None:
        if seconds > OPENING_SECONDS and not (self._has_begun or self._ending):
            self._end(f"it opened no session in {OPENING_SECONDS} s; does it speak ACP?")

    def wind_down(self) -> None:
        self._is_winding_down = True
        if self._is_in_a_turn:
            self._cancel()  # an agent whose stdin just closes may ask its model once more
        else:
            self._wire.close()

    def conclude(self) -> None:
        self._wire.drop_unfinished()
        self._follower.end_message()

    def _go_on_opening(self, dialogue: Dialogue, answer: Json) -> None:
        if self._ending or self._is_winding_down:
            return
        try:
            self._wire.ask(*dialogue.send(answer), partial(self._go_on_opening, dialogue))
        except CannotOpen as refusal:
            words = f"{refusal.what}: {protocol.words_of(refusal.error)}"
            self._end(words, refusal.why)
        except StopIteration:
            for remark in self.opening.remarks:
                self._diary.add(EntryKind.NOTICE, remark)
            self._has_begun = True
            self._end() if self._prompt is None else self._send_prompt(self._prompt)

    def _send_prompt(self, text: str) -> None:
        self._is_in_a_turn = True
        self._follower.begin_turn()
        params = {"sessionId": self.opening.session_id, "prompt": [{"type": "text", "text": text}]}
        self._wire.ask("session/prompt", params, self._turn_ended)

    def _cancel(self) -> None:
        self._wire.notify("session/cancel", {"sessionId": self.opening.session_id})

    def _decide(self, request: Json) -> Json:
        told, follower = part(request, "toolCall"), self._follower
        if self._is_winding_down or self._notes or not self._is_in_a_turn:
            return {"outcome": "cancelled"}
        # A prompt in mid-turn would cut a command short. Now the agent only waits for us.
        if not follower.others_are_running(told) and (notes := self.supervisor.notes()):
            self._notes = notes
            follower.put_off(told)
            self._cancel()
            return {"outcome": "cancelled"}
        objection = self._policy.objection_to(*follower.asked(told))
        # Never "always": that may allow much more, and be saved in the person's settings.
        chosen = _answer_id(request, "reject_once" if objection else "allow_once")
        follower.decided(told, objection or (None if chosen else "it can't be allowed just once"))
        return {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}

    def _turn_ended(self, answer: Json) -> None:
        result, follower = part(answer, "result"), self._follower
        self._is_in_a_turn = False
        follower.end_turn(result)
        reason, notes, self._notes = text_at(result, "stopReason"), self._notes, ""
        if self._is_winding_down:
            self._end(conclusive=False)
        elif notes:
            self._send_prompt(f"{notes}\n\n{_NOT_RUN}")
        elif (error := self._error_in(answer)) is not None:
            self._end(protocol.words_of(error), protocol.diagnosis_of(error, datetime.now(UTC)))
        elif reason != "end_turn" and not (reason == "cancelled" and follower.refusal):
            self._end(f"its turn ended with {reason[:50] or 'no reason'}")
        else:
            self._go_on_or_end()

    def _error_in(self, answer: Json) -> Json | None:
        if "error" in answer:
            return part(answer, "error")
        return {"message": said} if (said := self._follower.last_error) else None

    def _go_on_or_end(self) -> None:
        follower, refusal = self._follower, self._follower.refusal
        self._refusals += bool(refusal)
        if refusal and self._refusals > MOST_PROMPTS_AFTER_REFUSALS:
            self._end(f"{self._refusals} refusals ended its turn. The last: {refusal}")
            return
        last_words = follower.report().message if follower.spoke_last else ""
        go_on = f"os-sdlc: {refusal} Go on without it. {self._policy.in_words()}" if refusal else ""
        if prompt := self.supervisor.before_the_end(last_words, go_on):
            self._send_prompt(prompt)
        else:
            self._end()

    def _end(
        self, error: str | None = None, why: Diagnosis = UNEXPLAINED, *, conclusive: bool = True
    ) -> None:
        usage = self._follower.usage()
        self._ending = (
            self._follower.report()
            .explained_by(why)
            ._replace(
                error=error,
                # The cost is the session's, but tokens are counted only since it was loaded.
                usage=Usage(usage.cost_usd) if self._is_resumed else usage,
                conclusive=conclusive and self._follower.spoke_last and not error,
                finished=True,
            )
        )
        if error:
            self._diary.add(EntryKind.ERROR, error)
        self._wire.close()


def _answer_id(request: Json, kind: str) -> str | None:
    """Among the answers that the request offers. Their ids and order differ from agent to agent."""
    for each in objects_in(request.get("options")):
        if each.get("kind") == kind:
            return text_at(each, "optionId")[:256]
    return None
