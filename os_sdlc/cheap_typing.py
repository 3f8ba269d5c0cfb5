"""What the modules of a step use in place of `typing` and `enum`. Type checkers see the real ones.

Importing `typing`, and defining real named tuples and enums, would add a sixth to each step.
"""

from operator import itemgetter

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "NamedTuple",
    "StrEnum",
    "assert_never",
    "auto",
    "cast",
    "overload",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from enum import StrEnum, auto
    from typing import Any, NamedTuple, Self, assert_never, cast, overload
else:
    Any = object

    class auto:
        """It marks a member of a `StrEnum`."""

    def assert_never(value: object) -> None:
        raise AssertionError(f"no case handles {value!r}")

    def cast(kind: object, value: object) -> object:
        return value

    def overload(function: object) -> object:
        return function

    class NamedTuple(tuple):
        """A tuple whose fields are the annotations of its class. A class value is a default."""

        def __init_subclass__(cls) -> None:
            cls._fields = cls.__match_args__ = tuple(cls.__annotations__)
            cls._field_defaults = {each: vars(cls)[each] for each in vars(cls).keys() & cls._fields}
            for index, name in enumerate(cls._fields):
                setattr(cls, name, property(itemgetter(index)))

        def __new__(cls, /, *given: object, **named: object) -> "Self":
            rest, defaults = cls._fields[len(given) :], cls._field_defaults
            try:
                values = [named.pop(each) if each in named else defaults[each] for each in rest]
            except KeyError as field:
                raise TypeError(f"{cls.__name__} needs its field {field}") from None
            if named:
                raise TypeError(f"{cls.__name__} got '{min(named)}' twice, or has no such field")
            return cls._make((*given, *values))

        @classmethod
        def _make(cls, values: "Iterable[object]") -> "Self":
            made = tuple.__new__(cls, values)
            if len(made) != len(cls._fields):
                raise TypeError(f"{cls.__name__} has {len(cls._fields)} fields, not {len(made)}")
            return made

        def _asdict(self) -> dict[str, object]:
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, /, **changes: object) -> "Self":
            changed = self._make(map(changes.pop, self._fields, self))
            if changes:
                raise TypeError(f"{type(self).__name__} has no field '{min(changes)}'")
            return changed

        def __getnewargs__(self) -> tuple[object, ...]:  # for pickle
            return tuple(self)

        def __repr__(self) -> str:
            fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
            return f"{type(self).__name__}({fields})"

    class _EnumType(type):
        def __iter__(cls) -> "Iterator[StrEnum]":
            return (each for each in vars(cls).values() if isinstance(each, cls))

        def __call__(cls, value: str) -> "StrEnum":
            if value not in (members := list(cls)):
                raise ValueError(f"{value!r} is not a valid {cls.__name__}")
            return members[members.index(value)]

    class StrEnum(str, metaclass=_EnumType):
        """Each `NAME = auto()` of its class becomes a member, which is the text `name`."""

        def __init_subclass__(cls) -> None:
            for name in [name for name, value in vars(cls).items() if isinstance(value, auto)]:
                member = str.__new__(cls, name.lower())
                member.name, member.value = name, name.lower()
                setattr(cls, name, member)

        def __reduce__(self) -> tuple[object, ...]:  # for pickle
            return type(self), (self.value,)
