"""The last line of a file that `setup` writes, which tells it from one that a person edited."""

import re
from hashlib import sha256
from pathlib import Path

_SEAL = r"\n.*os-sdlc setup wrote this file \((\w+)\).*\n\Z"


def sealed(path: Path, text: str) -> bytes:
    note = f"os-sdlc setup wrote this file ({_digest(text)}), and leaves it alone once edited."
    comment = f"<!-- {note} -->" if path.suffix == ".md" else f"# {note}"
    return f"{text}\n{comment}\n".encode()


def is_unedited(path: Path) -> bool:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    seal = re.search(_SEAL, text)
    return seal is not None and seal[1] == _digest(text[: seal.start()])


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]
