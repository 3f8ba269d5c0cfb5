"""Our named tuples and enums do what the real ones do, since type checkers take them for those."""

import enum
import json
import pickle
import typing

import pytest

from os_sdlc import cheap_typing
from os_sdlc.model import Outcome, Reason


def point_made_with(base):
    class Point(base):
        """A docstring is no field."""

        x: int
        y: int = 2
        label: "str | None" = None

        @property
        def total(self):
            return self.x + self.y

    return Point


def matched(point):
    kind = type(point)
    match point:
        case kind(x, y, label=None):
            return x, y


WORKS = {
    "defaults": lambda point: tuple(point(1)),
    "keywords": lambda point: tuple(point(1, label="a", y=5)),
    "fields": lambda point: (point._fields, point._field_defaults),
    "attributes": lambda point: (point(1).y, point(1).total),
    "make": lambda point: point._make(iter([1, 2, "a"])).label,
    "replace": lambda point: repr(point(1)._replace(label="it's", x=7)),
    "asdict": lambda point: list(point(1)._asdict().items()),
    "order": lambda point: sorted({point(2), point(1, 3), point(2)}),
    "match": lambda point: matched(point(1)),
}
FAILS = {
    "too few": lambda point: point(),
    "too many": lambda point: point(1, 2, 3, 4),
    "twice": lambda point: point(1, x=1),
    "unknown": lambda point: point(1, z=1),
    "make too few": lambda point: point._make([1]),
    "replace unknown": lambda point: point(1)._replace(z=1),
    "assign": lambda point: setattr(point(1), "x", 2),
}


@pytest.mark.parametrize("use", WORKS.values(), ids=WORKS)
def test_a_named_tuple_gives_the_same_results(use):
    assert use(point_made_with(cheap_typing.NamedTuple)) == use(point_made_with(typing.NamedTuple))


@pytest.mark.parametrize("base", [cheap_typing.NamedTuple, typing.NamedTuple], ids=["ours", "real"])
@pytest.mark.parametrize("misuse", FAILS.values(), ids=FAILS)
def test_a_named_tuple_refuses_the_same_mistakes(base, misuse):
    point = point_made_with(base)
    with pytest.raises((TypeError, ValueError, AttributeError)):
        misuse(point)


def colour_made_with(module):
    class Colour(module.StrEnum):
        """A docstring is no member."""

        RED = module.auto()
        SKY_BLUE = module.auto()

    return Colour


ENUM_USES = {
    "members": lambda colour: [(each.name, each.value, each) for each in colour],
    "text": lambda colour: (f"{colour.SKY_BLUE}", type(str(colour.RED)), json.dumps(colour.RED)),
    "lookup": lambda colour: colour("sky_blue") is colour.SKY_BLUE,
    "key": lambda colour: {colour.RED: 1}["red"],
    "type": lambda colour: (isinstance(colour.RED, colour), isinstance("red", colour)),
}


@pytest.mark.parametrize("use", ENUM_USES.values(), ids=ENUM_USES)
def test_an_enum_gives_the_same_results(use):
    assert use(colour_made_with(cheap_typing)) == use(colour_made_with(enum))


@pytest.mark.parametrize("module", [cheap_typing, enum], ids=["ours", "real"])
def test_an_enum_refuses_an_unknown_value(module):
    with pytest.raises(ValueError, match=r"'RED' is not a valid .*Colour"):
        colour_made_with(module)("RED")


def test_both_can_be_sent_to_another_process():
    received = pickle.loads(pickle.dumps(Outcome("error", reason=Reason.STALLED)))
    assert (type(received), received) == (Outcome, ("error", None, "stalled", None, None))
    assert received.reason is Reason.STALLED
