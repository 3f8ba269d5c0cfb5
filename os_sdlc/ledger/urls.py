"""A PostgreSQL address, with its secrets kept apart so that no message can show them."""

import re
from typing import NamedTuple

_SECRET_PARAMETER = r"(?s)(?<=[?&])((?:ssl)?password)=([^&]*)&?"
# The parameters whose values may hold an @, which then doesn't end the user and password.
_AT_IN_QUERY = r"[?&](?:user|\w*password|\w*name|options|host|passfile|service|ssl\w+)=[^&]*@"
_FIRST_KEYWORDS = ("host", "hostaddr", "port", "dbname", "user", "password", "service", "sslmode")


class Url(NamedTuple):
    """Each part is as it was written, so still percent-encoded."""

    scheme: str
    user: str
    place: str  # the hosts, the database and the other parameters
    secrets: dict[str, str]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.user and f'{self.user}@'}{self.place}"


def split_url(address: str) -> Url:
    """Unlike libpq, this takes a password with a bare `/`, `?` or `#`."""
    scheme, _, rest = address.partition("://")
    in_query = re.search(_AT_IN_QUERY, rest)
    login = rest[: in_query.start() if in_query else None].rpartition("@")[0]
    user, has_password, password = login.partition(":")
    if "/" in user:  # the @ is in the database's name
        user = login = has_password = ""
    place = rest.removeprefix(f"{login}@")
    secrets = {"password": password} if has_password else {}
    secrets.update(re.findall(_SECRET_PARAMETER, place))
    return Url(scheme, user, re.sub(_SECRET_PARAMETER, "", place).rstrip("?&"), secrets)


def is_keyword_form(address: str) -> bool:
    """Whether it is libpq's other form, such as `host=db dbname=ledger`."""
    first, equals, _ = address.partition("=")
    return bool(equals) and first.strip() in _FIRST_KEYWORDS


def url_from_keywords(address: str) -> str:
    from urllib.parse import quote

    pairs = re.findall(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))", address)
    values = {key: re.sub(r"\\(.)", r"\1", quoted or bare) for key, quoted, bare in pairs}
    return "postgresql:///?" + "&".join(f"{key}={quote(each, '')}" for key, each in values.items())
