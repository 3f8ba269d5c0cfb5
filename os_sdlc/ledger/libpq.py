"""Connecting to PostgreSQL. libpq reads the address, so whatever works for `psql` works here."""

import os
import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from os_sdlc.errors import Problem
from os_sdlc.ledger.urls import split_url

# Unless the address says otherwise. A server that vanishes sends no word of it, and the system's
# own limits would leave a command waiting for hours.
_PATIENCE = {
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Set after connecting, since start-up options would displace the user's own PGOPTIONS. A machine
# that dies inside a transaction must not keep its row locks for ever.
_SETTINGS = """
    SELECT set_config(name, value, false)
    FROM (VALUES ('lock_timeout', %s), ('idle_in_transaction_session_timeout', '60s'),
                 ('TimeZone', 'UTC'), ('DateStyle', 'ISO')) AS wanted (name, value)
    JOIN pg_settings USING (name)
    WHERE source <> 'client' OR name NOT LIKE '%%timeout'
"""


def parameters_of(address: str) -> dict[str, Any]:
    url = split_url(address)
    place, _, query = url.place.partition("?")
    pairs = [each.partition("=")[::2] for each in query.split("&") if each]
    # Two spellings of SQLAlchemy's: a `host=HOST:PORT` for each host, and `+` for a space.
    hosts = [unquote(value) for key, value in pairs if key == "host"]
    if hosts and all(re.fullmatch(r"[\w.-]+:\d+", each) for each in hosts):
        place = f"{','.join(hosts)}/{place.partition('/')[2]}"
        pairs = [(key, value) for key, value in pairs if key != "host"]
    query = "&".join(
        f"{key}={value.replace('+', '%20') if key == 'options' else value}" for key, value in pairs
    )
    try:
        given = conninfo_to_dict(f"postgresql://{place}{'' if '/' in place else '/'}?{query}")
    except psycopg.ProgrammingError as error:
        message = f"the ledger's URL is malformed: {str(error).strip()}"
        remedy = "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with any other @ as %40"
        raise Problem("bad_ledger_address", message, remedy) from None
    login = {name: unquote(value) for name, value in {"user": url.user, **url.secrets}.items()}
    timeout = os.environ.get("PGCONNECT_TIMEOUT", 10)
    defaults = {**_PATIENCE, "connect_timeout": timeout}
    login = {name: value for name, value in login.items() if value}
    return {**defaults, **login, **given, "client_encoding": "UTF8"}


def connect_to(parameters: dict[str, Any], lock_timeout: float) -> psycopg.Connection[Any]:
    connection = psycopg.connect(**parameters, autocommit=True)
    connection.execute(_SETTINGS, [f"{lock_timeout * 1000:.0f}"])
    return connection
