"""Imports point one way."""

import ast
import re

from tests.support.checkout import SOURCES
from tests.support.programs import CHECKOUT

# A layer may import those after it.
LAYERS = [
    *(
        "__main__",
        "cli",
        "web",
        "api",
        "demo",
        "runner",
        "views",
        "gates",
        "workflow",
        "hosts",
        "worktrees",
    ),
    *("ledger", "mapfile", "transcripts", "system", "errors", "model", "text", "__init__"),
]


def layer_of(path):
    return path.relative_to(CHECKOUT / "os_sdlc").parts[0].removesuffix(".py")


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    edges = {
        (layer_of(path), name.split(".")[1].replace("__version__", "__init__"))
        for path in SOURCES
        for name in imports_in(path)
        if name.startswith("os_sdlc.")
    }
    assert ("cli", "workflow") in edges
    assert [edge for edge in edges if LAYERS.index(edge[0]) > LAYERS.index(edge[1])] == []


def test_only_the_ledger_speaks_to_a_database():
    drivers = ("sqlite3", "sqlalchemy", "alembic", "psycopg")
    speakers = {
        layer_of(path) for path in SOURCES for name in imports_in(path) if name.startswith(drivers)
    }
    writers = {
        layer_of(path)
        for path in SOURCES
        if re.search(r"tx\.(execute|insert|rows|locked_rows)\(", path.read_text())
    }
    assert speakers == writers == {"ledger"}
