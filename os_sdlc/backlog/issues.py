"""How GitHub's issues are named: in a key, in an address, and in another issue's text."""

import re

_REPOSITORY = r"[\w.-]++/[\w.-]++"
_ADDRESS = re.compile(rf"/({_REPOSITORY})/(?:issues|pulls?)/\d")
_ISSUE = (
    rf"(?:https?://[^\s/]++/({_REPOSITORY})/(?:issues|pull)/|({_REPOSITORY})?#)([0-9]{{1,18}})\b"
)
_REMARK = r"\([^()\n]*+\)"
_NOUN = r"(?:issue|PR|pull request)s? "
_RUN = rf"[\[*_`]*+{_ISSUE}(?:(?:[ \t,;&/*_`\[\]]|and\b|{_NOUN}|{_REMARK})++{_ISSUE})*+"
_BULLET = r"\n\s*+(?:[-*+]|\d+\.) (?!\W*+no(?:ne|thing)\b).{0,200}?(?<![\w.-])"
_TITLED_LINK = re.compile(rf"\[[^\[\]#\n]*+\]\(({_ISSUE})\)")
_BLOCKED_BY = re.compile(
    r"(?im)(?<![a-z])(?<!not )(?<!n't )(?<!longer )(?:blocked[ -]by|depends[ -]on)[:*_ \t]*+"
    rf"(?:(?:{_BULLET}{_RUN}.*+)++|\s*+(?:{_NOUN})?{_RUN}(?: *+\n{_RUN} *+$)*+)"
)
# A template's example, or a pasted log, says nothing of this issue.
_HIDDEN = re.compile(r"(?s)<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)")


def key_of(number: str, other_repository: str | None) -> str:
    return f"gh-{other_repository}-{number}" if other_repository else f"gh-{number}"


def repository_in(url: str) -> str | None:
    """As `owner/name`, in lower case."""
    found = _ADDRESS.search(url)
    return found[1].lower() if found else None


def named_blockers(body: str) -> list[tuple[str | None, int]]:
    """The issues after "Blocked by" or "Depends on": each one's repository if given, and number."""
    found: dict[tuple[str | None, int], None] = {}
    shown = _HIDDEN.sub("", body).replace("\r", "").replace("\N{NO-BREAK SPACE}", " ")
    for phrase in _BLOCKED_BY.finditer(_TITLED_LINK.sub(r"\1", shown)):
        for line in phrase[0].split("\n"):
            run = re.search(rf"(?i)(?<![\w.-]){_RUN}", line)
            named = re.findall(_ISSUE, re.sub(_REMARK, " ", run[0])) if run else []
            found |= {((one or other).lower() or None, int(n)): None for one, other, n in named}
    return list(found)
