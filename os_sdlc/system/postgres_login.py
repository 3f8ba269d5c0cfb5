"""A PostgreSQL address, and keeping its password from the processes that we start.

They get the address without it, and a private file of passwords, which libpq reads by itself.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.files import private_folder

_SECRET_PARAMETER = r"(?s)(?<=[?&])((?:ssl)?password)=([^&]*)&?"
# The parameters whose values may hold an @, which then doesn't end the user and password.
_AT_IN_QUERY = r"[?&](?:user|\w*password|\w*name|options|host|passfile|service|ssl\w+)=[^&]*@"
# Any keyword may come first, but every such address has one of these.
_KEYWORDS = r"(?s)\s*(\w+\s*=.*\s)?(host|hostaddr|port|dbname|user|password|service|sslmode)\s*="

# A password file has no entry for a key's password, so that goes in a comment, which only we read.
_KEY_PASSWORD = "#sslpassword="
_UNUSED_SECONDS = 7 * 24 * 3600

# What PGPASSWORD was when this process opened a PostgreSQL ledger. Under --db, no variable says so.
_ledger_passwords: set[str] = set()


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


def as_url(address: str) -> str | None:
    """From a URL or libpq's other form, such as `host=db dbname=ledger`. None if it is neither."""
    if re.match(r"postgres(ql)?(\+[^:]*)?://", address):
        return address
    if not re.match(_KEYWORDS, address):
        return None
    from urllib.parse import quote

    pairs = re.findall(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))", address)
    values = {key: re.sub(r"\\(.)", r"\1", quoted or bare) for key, quoted, bare in pairs}
    return "postgresql:///?" + "&".join(f"{key}={quote(each, '')}" for key, each in values.items())


def note_ledger_opened() -> None:
    _ledger_passwords.add(os.environ.get("PGPASSWORD", ""))


def key_password() -> str:
    """The `sslpassword` that our parent took out of the address, percent-encoded."""
    lines = _entries_in(os.environ.get("PGPASSFILE", "")).splitlines()
    return next((each.partition("=")[2] for each in lines if each.startswith(_KEY_PASSWORD)), "")


def without_password(environment: Mapping[str, str]) -> dict[str, str]:
    """For a child, which may print its environment. With a SQLite ledger nothing is changed."""
    variables = dict(environment)
    address = as_url(variables.get("OS_SDLC_DB", ""))
    entries: list[str] = []
    theirs = variables.get("PGPASSFILE") or os.path.expanduser("~/.pgpass")
    if address and (url := split_url(address)).secrets:
        if url.secrets.get("password"):  # a file that the address names would outrank ours
            url = url._replace(place=re.sub(r"(?<=[?&])passfile=[^&]*&?", "", url.place))
        variables["OS_SDLC_DB"] = str(url).rstrip("?&")
        entries += _entries_for(url, variables)
    # It would outrank any file. As an entry that matches all, it outranks the person's own still.
    if (general := variables.get("PGPASSWORD")) and (address or general in _ledger_passwords):
        entries.append(f"*:*:*:*:{_escaped(variables.pop('PGPASSWORD'))}")
    if entries:
        # If it can't be written, a child that needs the ledger says that it has no password.
        with suppress(OSError, Problem):
            variables["PGPASSFILE"] = _file_with("\n".join([*entries, _entries_in(theirs)]))
    return variables


def _entries_for(url: Url, variables: Mapping[str, str]) -> Iterator[str]:
    """As narrow as the address allows, so that the person's other databases keep their own."""
    from urllib.parse import parse_qs, unquote

    if key := url.secrets.get("sslpassword"):
        yield _KEY_PASSWORD + key
    if not (password := unquote(url.secrets.get("password", ""))):
        return
    place, _, query = url.place.partition("?")
    hosts, _, database = map(unquote, place.partition("/"))
    given = {"host": hosts, "dbname": database, "user": unquote(url.user)}
    given |= {key: ",".join(each) for key, each in parse_qs(query.replace("+", "%2B")).items()}
    # A service's file supplies what the address leaves out, so that may be anything.
    has_service = "service" in given or "PGSERVICE" in variables

    def field(key: str, variable: str) -> str:
        return given.get(key) or ("*" if has_service else variables.get(variable, ""))

    ends = (field("dbname", "PGDATABASE") or "*", field("user", "PGUSER") or "*", password)
    for each in (field("host", "PGHOST") or field("hostaddr", "PGHOSTADDR")).split(","):
        found = re.fullmatch(r"(\[.*]|[^:]*):(\d+)", each)
        host, port = found.groups() if found else (each, "")
        names = [host.strip("[]") or field("", "PGHOST") or "localhost"]
        names += ["localhost"] * names[0].startswith("/")  # libpq's name for its default socket
        for number in (given.get("port") or port or field("port", "PGPORT") or "*").split(","):
            yield from (":".join(map(_escaped, (name, number, *ends))) for name in names)


def _escaped(field: str) -> str:
    return re.sub(r"[\\:]", r"\\\g<0>", field)


def _entries_in(path: str) -> str:
    """Nothing if libpq would ignore it, as it does one that others can read."""
    with suppress(OSError):
        if os.path.isfile(path) and not os.stat(path).st_mode & 0o077:
            with open(path, "rb") as file:
                return os.fsdecode(file.read())
    return ""


def _file_with(entries: str) -> str:
    """It outlives us, as a child may. Its name gets printed, so is no digest of the password."""
    folder = private_folder(tempfile.gettempdir())
    for path in (f"{folder}/{name}" for name in os.listdir(folder) if name.startswith("pgpass-")):
        with suppress(OSError):
            if _entries_in(path) == entries:
                os.utime(path)
                return path
            if time.time() - os.path.getmtime(path) > _UNUSED_SECONDS:
                os.unlink(path)
    descriptor, path = tempfile.mkstemp(prefix="pgpass-", dir=folder)
    with open(descriptor, "wb") as new:
        new.write(os.fsencode(entries))
    return path
