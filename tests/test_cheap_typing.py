"""Our named tuples do what `typing`'s do, since the type checker takes them for those."""

import pickle
import typing

import pytest

from os_sdlc import cheap_typing
from os_sdlc.model import Outcome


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
def test_it_gives_the_same_results(use):
    assert use(point_made_with(cheap_typing.NamedTuple)) == use(point_made_with(typing.NamedTuple))


@pytest.mark.parametrize("base", [cheap_typing.NamedTuple, typing.NamedTuple], ids=["ours", "real"])
@pytest.mark.parametrize("misuse", FAILS.values(), ids=FAILS)
def test_it_refuses_the_same_mistakes(base, misuse):
    point = point_made_with(base)
    with pytest.raises((TypeError, ValueError, AttributeError)):
        misuse(point)


def test_it_can_be_sent_to_another_process():
    received = pickle.loads(pickle.dumps(Outcome("pass", detail="fine")))
    assert (type(received), received) == (Outcome, ("pass", None, None, "fine", None))
