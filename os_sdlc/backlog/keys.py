"""Keys: the names by which a task is known again."""

import re
from hashlib import sha256
from unicodedata import normalize

MAX_KEY_LENGTH = 200
_LIST_MARKS = re.compile(r"(?m)^[^\S\n]*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s)?")
_WORD = re.compile(r"[a-z0-9]+")


def is_an_id(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) < 20


def trouble_with_key(key: str) -> str | None:
    """Why it can't be a key, as the end of a sentence."""
    if not key:
        return "is blank"
    if key.isdecimal():
        return "is all digits, like an id"
    if "," in key:
        return "holds a comma, which separates the keys in `after`"
    if len(key) > MAX_KEY_LENGTH:
        return f"is over the limit of {MAX_KEY_LENGTH} characters"
    return None if key.isprintable() else "holds a character that can't be printed"


def key_from(task: str) -> str:
    """Its first words and a digest. Spacing, and the bullets and ticks in it, don't count.

    Stored keys were made this way, so a change here would start old backlogs again.
    """
    title, _, rest = normalize("NFC", task).strip().partition("\n")
    plain = " ".join(f"{title} {_LIST_MARKS.sub('', rest)}".split())
    words = "-".join(_WORD.findall(plain[:100].lower())[:4])[:30].rstrip("-") or "task"
    return f"{words}-{sha256(plain.encode(errors='backslashreplace')).hexdigest()[:10]}"
