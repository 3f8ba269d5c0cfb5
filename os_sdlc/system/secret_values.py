"""The values in a file such as `.env`, and the notes that say which files to read them from.

A note holds no secret. With it, whoever logs or stores output finds the values without running git.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote
from zlib import crc32

_SHORTEST = 16
_LARGEST_FILE = 256 * 1024  # a larger one is data, and not settings
_KEY = re.compile(
    r"""
    "[^"]*"\s*:                                           # in JSON
    | ^\s*(?:export\s+)?[A-Z_0-9]+=\s*$                   # with no value
    | ^[\s\#-]*(?:export\s+)?[\w./:@-]+\s*=(?!=*\s*$)     # not the padding of base64
    | ^[\s-]*[\w.-]+:(?=\s|$)                             # in YAML
    """,
    re.VERBOSE,
)
_HOLDS_NO_VALUE = re.compile(r"\s*(-----|\[.*\]\s*$|[#;](?!\s*(export\s+)?\w+\s*=))")
_LOGIN_IN_A_URL = re.compile(r"://(?:[^/:@]*:)?([^/@]+)@")
# As in a connection string, or a URL's query. Their other parts are names, which code may well use.
_NAMED_PART = re.compile(r"""(?i)(?:pass|pwd|secret|token|key|sig)\w{0,20}=([^;&\s"']+)""")


def values_in(path: str) -> Iterator[str]:
    text = ""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                text = file.read()
    for line in () if "\0" in text else text.splitlines():
        if _HOLDS_NO_VALUE.match(line):
            continue
        values = _KEY.sub(" ", line).partition(" # ")[0].replace("\\n", " ")
        words = [each.rstrip(",;") for each in re.split(r"""[\s"']+""", values)]
        words += [part for each in words for part in re.split(r"[,#]|</?\w+>", each)]
        words += [*_LOGIN_IN_A_URL.findall(values), *_NAMED_PART.findall(values)]
        # A program sees a value with its escapes undone.
        words += [re.sub(r"\\(\W)", r"\1", each) for each in words] + list(map(unquote, words))
        found = (each for each in words if len(each) >= _SHORTEST and "-----" not in each)
        yield from dict.fromkeys(found)


def label_for(path: str) -> str:
    """It may be put inside a string of JSON, in a host's log."""
    return f"[a value from {json.dumps(path)[1:-1]}]"


def write_note(folder: str, checkout: str, paths: Sequence[str], public: Sequence[str]) -> None:
    note = os.path.join(folder, f"{crc32(os.fsencode(checkout)):08x}.json")
    with open(draft := f"{note}.{os.urandom(4).hex()}", "w") as file:
        json.dump([checkout, paths, public], file)
    os.replace(draft, note)


def noted_in(folder: str) -> dict[str, str]:
    """Each value that the files hold now, and what to write in its place."""
    labels = {}
    for name in (each for each in os.listdir(folder) if each.endswith(".json")):
        with suppress(OSError, ValueError), open(os.path.join(folder, name)) as file:
            checkout, paths, public = json.load(file)
            for path in paths:
                for value in set(values_in(os.path.join(checkout, path))).difference(public):
                    labels[value] = labels[json.dumps(value)[1:-1]] = label_for(path)
    return labels
