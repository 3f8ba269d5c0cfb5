"""Each reply of the recorded scenario, held against the type that its Client method declares."""

import shlex
from types import UnionType
from typing import NotRequired, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from os_sdlc import Client
from os_sdlc.model import Action
from os_sdlc.model.replies import Step
from tests.integration.test_client import METHODS as PUBLIC_METHODS
from tests.integration.test_recording import SCENARIO, set_the_scene
from tests.support.families import split, start_parent

METHODS = {name: getattr(Client, name) for name in PUBLIC_METHODS}


def mismatches(value, hint, path="reply"):
    """Types must match exactly: an enum's member is no `str`, and a tuple no `list`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return min((mismatches(value, each, path) for each in arguments), key=len)
    expected = dict if is_typeddict(hint) else origin or hint
    if type(value) is not expected and (type(value), expected) != (int, float):
        return [f"{path} is {type(value).__name__}, not {expected.__name__}"]
    found, parts = [], []
    if is_typeddict(hint):
        fields = get_type_hints(hint)
        found += [f"{path} lacks {name}" for name in hint.__required_keys__ - value.keys()]
        found += [f"{path} has an undeclared {name}" for name in value.keys() - fields.keys()]
        parts = [(value[name], fields[name], f"{path}.{name}") for name in fields if name in value]
    elif origin is list:
        parts = [(each, arguments[0], f"{path}[]") for each in value]
    elif origin is dict:
        parts = [(key, arguments[0], f"a key of {path}") for key in value]
        parts += [(each, arguments[1], f"{path}.{key}") for key, each in value.items()]
    return found + [mismatch for part in parts for mismatch in mismatches(*part)]


def test_each_reply_is_what_its_method_declares_and_what_json_prints(project, monkeypatch):
    replies = []

    def noting(name):
        def method(*arguments, **keywords):
            replies.append((name, METHODS[name](*arguments, **keywords)))
            return replies[-1][1]

        return method

    for name in METHODS:
        monkeypatch.setattr(Client, name, noting(name))
    set_the_scene(project)
    for line in SCENARIO.strip().splitlines():
        command, *arguments = shlex.split(line)
        before = len(replies)
        result = project.run(command, "--json", *arguments)
        for name, reply in replies[before:]:
            assert mismatches(reply, get_type_hints(METHODS[name])["return"]) == [], line
            if name == command.replace("-", "_"):
                assert result.json == reply, line
    # `doctor` asks the machine's own hosts, so it is not in the scenario.
    assert mismatches(Client().logs(1), get_type_hints(METHODS["logs"])["return"]) == []
    assert METHODS.keys() - {name for name, _ in replies} == {"doctor"}
    parent = start_parent(project)
    split(project, "One", id=parent)
    assert (
        mismatches(Client().next_step(parent), get_type_hints(METHODS["next_step"])["return"]) == []
    )
    steps = [step for name, reply in replies if name == "next_step" for step in reply["steps"]]
    assert {field for step in steps for field in step} == get_type_hints(Step).keys()


class Sample(TypedDict):
    action: str
    ids: list[int]
    counts: NotRequired[dict[str, float] | None]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({"action": "a"}, "reply lacks ids"),
        ({"action": "a", "ids": [], "more": 1}, "reply has an undeclared more"),
        ({"action": Action.DISPATCH, "ids": []}, "reply.action is Action, not str"),
        ({"action": "a", "ids": (1,)}, "reply.ids is tuple, not list"),
        ({"action": "a", "ids": [True]}, "reply.ids[] is bool, not int"),
        ({"action": "a", "ids": [], "counts": {"x": "1"}}, "reply.counts.x is str, not float"),
    ],
)
def test_each_kind_of_mismatch_is_noticed(value, complaint):
    assert mismatches(value, Sample) == [complaint]
