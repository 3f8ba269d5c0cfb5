"""How GitHub's issues are named: in a key, in an address, and in another issue's text."""

import re

_REPOSITORY = r"[\w.-]++/[\w.-]++"
_ADDRESS = re.compile(rf"/({_REPOSITORY})/(?:issues|pulls?)/\d")
_ISSUE = (
    rf"(?:https?://[^\s/]++/({_REPOSITORY})/(?:issues|pull)/|({_REPOSITORY})?#)([0-9]{{1,18}})\b"
)
_REMARK = r"\([^()\n]*+\)"
_NOUN = r"(?:issue|PR|pull request)s? "
_MARK = r"(?:[ \t*_`\[\]\u231a-\u23ff\u2600-\u2793\ufe0f\U0001f300-\U0001faff]|:\w++:)"  # or emoji
# As in `#1 - schema` or `#1 Schema`. Other words may be a sentence that goes on to another issue.
_TITLE = rf"{_MARK}*+(?:[-:\u2013\u2014] |(?-i:[A-Z]))(?:{_REMARK}|[^#,;:.\n]|\.\w)*+"
_BETWEEN = rf"(?:{_MARK}|[,;&/+]|and\b(?: by| on)?|{_NOUN}|{_REMARK})++"
_RUN = rf"{_ISSUE}(?:(?:{_BETWEEN}|{_TITLE}(?=[,;]){_BETWEEN}){_ISSUE})*+"
_BULLET = r"(?:[-*+]|\d++[.)]) "
_LIST = rf"\n++(?P<margin> *+){_BULLET}.*+(?:\n++(?P=margin) *+{_BULLET}.*+)*+"
_LINE = rf"{_MARK}*+{_RUN}(?:{_TITLE})?+{_MARK}*+"
_BLOCKED_BY = re.compile(
    r"(?im)(?<![a-z])(?<!not )(?<!n't )(?<!longer )(?:blocked[ -]by|depends[ -]on)[:*_ \t]*+"
    rf"(?:{_LIST}|\s*+{_MARK}*+(?:{_NOUN})?{_LINE}(?:\n{_LINE}$)*+)"
)
_FIRST_RUN = re.compile(rf"(?i)(?<![\w.-]){_RUN}")
_ASIDE = re.compile(
    rf"(?i) *+{_BULLET}\W*+(?:none|nothing|see also|related to|(?:related|blocks)\W++\d++)\b"
)
_WRAP = re.compile(rf"(?m)^ *+{_BULLET}.*+(?:\n ++(?!{_BULLET}).++)++")
_TITLED_LINK = re.compile(rf"\[[^\[\]#\n]*+\]\(({_ISSUE})\)")
_STRUCK = re.compile(r"~~.+?~~")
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
    for phrase in _BLOCKED_BY.finditer(_plain(body)):
        for line in phrase[0].split("\n"):
            run = None if _ASIDE.match(line) else _FIRST_RUN.search(line)
            named = re.findall(_ISSUE, re.sub(_REMARK, " ", run[0])) if run else []
            found |= {((one or other).lower() or None, int(n)): None for one, other, n in named}
    return [each for each in found if each[1]]


def _plain(body: str) -> str:
    """With no quote marks, and each bullet on one line. A struck issue keeps its place, as #0."""
    shown = _HIDDEN.sub("", body).replace("\N{NO-BREAK SPACE}", " ").expandtabs(4)
    shown = "\n".join(re.sub(r"^(?: *+> ?)++", "", each).rstrip() for each in shown.split("\n"))
    shown = _STRUCK.sub(lambda each: "#0" if re.search(r"[#/]\d", each[0]) else "", shown)
    return _TITLED_LINK.sub(r"\1", _WRAP.sub(lambda each: each[0].replace("\n", " "), shown))
