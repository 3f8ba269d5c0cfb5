"""The problems of one map, gathered so that they can be reported together."""

from typing import NamedTuple, NoReturn

from os_sdlc.errors import Problem


class Mistake(NamedTuple):
    line: int
    message: str
    remedy: str


class MapWarning(NamedTuple):
    """Something that is probably a mistake, in a map that works."""

    file: str
    line: int
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}\n  fix: {self.remedy}"


class InvalidMap(Problem):
    def __init__(self, path: str, mistakes: list[Mistake]) -> None:
        self.path = path
        self.mistakes = sorted(set(mistakes))
        message = "\n".join(f"{path}:{each.line}: {each.message}" for each in self.mistakes)
        super().__init__("invalid_map", message, "\n".join(each.remedy for each in self.mistakes))

    def __str__(self) -> str:
        return "\n".join(
            f"{self.path}:{line}: {message}\n  fix: {remedy}"
            for line, message, remedy in self.mistakes
        )

    def as_json(self) -> dict[str, object]:
        problems = [{"file": self.path, **each._asdict()} for each in self.mistakes]
        return {**super().as_json(), "problems": problems}


class Mistakes:
    def __init__(self, path: str) -> None:
        self.path = path
        self.warnings: set[MapWarning] = set()
        self._found: list[Mistake] = []

    def add(self, line: int, message: str, remedy: str) -> None:
        self._found.append(Mistake(line, message, remedy))

    def warn(self, line: int, message: str, remedy: str) -> None:
        self.warnings.add(MapWarning(self.path, line, message, remedy))

    def stop(self, line: int, message: str, remedy: str) -> NoReturn:
        """Report a problem after which nothing else can be checked."""
        raise InvalidMap(self.path, [*self._found, Mistake(line, message, remedy)])

    def raise_any(self) -> None:
        if self._found:
            raise InvalidMap(self.path, self._found)
