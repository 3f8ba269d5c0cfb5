"""The problems of one map, gathered so that they can be reported together."""

from typing import NamedTuple, NoReturn

from os_sdlc.errors import Problem


class Mistake(NamedTuple):
    line: int
    message: str
    remedy: str
    file: str = ""  # set if it is in a sub-map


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
        self.mistakes = sorted(set(mistakes), key=lambda each: (each.file, each))
        message = "\n".join(map(self.in_words, self.mistakes))
        super().__init__("invalid_map", message, "\n".join(each.remedy for each in self.mistakes))

    def in_words(self, mistake: Mistake) -> str:
        return f"{mistake.file or self.path}:{mistake.line}: {mistake.message}"

    def __str__(self) -> str:
        return "\n".join(f"{self.in_words(each)}\n  fix: {each.remedy}" for each in self.mistakes)

    def as_json(self) -> dict[str, object]:
        problems = [
            {"file": file or self.path, "line": line, "message": message, "remedy": remedy}
            for line, message, remedy, file in self.mistakes
        ]
        return {**super().as_json(), "problems": problems}


class Mistakes:
    def __init__(self, path: str) -> None:
        self.path = path
        self.warnings: set[MapWarning] = set()
        self._found: list[Mistake] = []

    def add(self, line: int, message: str, remedy: str) -> None:
        self._found.append(Mistake(line, message, remedy))

    def include(self, inner: InvalidMap) -> None:
        """Take on the mistakes of a sub-map."""
        self._found += (each._replace(file=each.file or inner.path) for each in inner.mistakes)

    def warn(self, line: int, message: str, remedy: str) -> None:
        self.warnings.add(MapWarning(self.path, line, message, remedy))

    def stop(self, line: int, message: str, remedy: str) -> NoReturn:
        """Report a problem after which nothing else can be checked."""
        raise InvalidMap(self.path, [*self._found, Mistake(line, message, remedy)])

    def raise_any(self) -> None:
        if self._found:
            raise InvalidMap(self.path, self._found)
