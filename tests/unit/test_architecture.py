"""The rules of the layout, as docs/architecture.md gives them."""

import ast
import re
from graphlib import TopologicalSorter
from pkgutil import resolve_name
from typing import is_typeddict

from tests.support.checkout import SOURCES
from tests.support.programs import CHECKOUT

# A layer may import those after it.
LAYERS = [
    *(
        "__main__",
        "cli",
        "web",
        "mcp",
        "demo",
        "client",
        "api",
        "runner",
        "views",
        "gates",
        "workflow",
        "settings",
        "concerns",
        "forges",
    ),
    *("hosts", "worktrees", "ledger", "backlog", "mapfile", "system", "errors", "model", "text"),
]
# What a front end may import, besides its own modules and other front ends'.
FOR_FRONT_ENDS = (
    *("client", "api", "model", "errors", "text", "system", "__version__"),
    *("views.board_rules", "views.wording", "views.report_words"),
    *("hosts.BUILT_IN", "hosts.DEFAULT", "hosts.WITH_HOOKS", "hosts.BARE_HOOKS"),  # only names
)


def layer_of(path):
    return path.relative_to(CHECKOUT / "os_sdlc").parts[0].removesuffix(".py")


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def name_of(path):
    return ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in SOURCES}
# The package itself names the Client, which it loads only when that is asked for.
IMPORTS = {
    name: {each for each in imports_in(path) if each.startswith("os_sdlc.")}
    for name, path in MODULES.items()
    if name != "os_sdlc"
}


def test_imports_point_one_way():
    edges = {
        (name.split(".")[1], each.split(".")[1])
        for name, imported in IMPORTS.items()
        for each in imported - {"os_sdlc.__version__"}
    }
    assert ("cli", "api") in edges
    assert [edge for edge in edges if LAYERS.index(edge[0]) > LAYERS.index(edge[1])] == []


def test_front_ends_import_no_sql_and_no_rules():
    allowed = tuple(f"os_sdlc.{each}" for each in (*FOR_FRONT_ENDS, "cli", "web", "mcp", "demo"))
    front_ends = [name for name in IMPORTS if name.split(".")[1] in ("cli", "web", "mcp")]
    assert front_ends
    strays = [(name, each) for name in front_ends for each in IMPORTS[name]]
    assert [stray for stray in strays if not stray[1].startswith(allowed)] == []


def test_front_ends_call_only_the_client():
    def is_a_reply_type(imported):
        found = resolve_name(imported)
        return is_typeddict(found) or (isinstance(found, type) and issubclass(found, tuple))

    front_ends = [name for name in IMPORTS if name.split(".")[1] in ("cli", "web", "mcp", "demo")]
    operations = {
        (name, each)
        for name in front_ends
        for each in IMPORTS[name]
        if each.split(".")[1] == "api" and not is_a_reply_type(each)
    }
    # Most hooks have nothing to do, and would spend their time on loading the Client.
    assert operations == {("os_sdlc.cli.hook_mode", "os_sdlc.api.hosts.hook")}
    assert [
        name for name in front_ends if re.search(r"\.context\b", MODULES[name].read_text())
    ] == []


def test_operations_take_the_environment_from_their_context():
    operations = [path for path in SOURCES if layer_of(path) == "api"]
    readers = {path.stem for path in operations if "os.environ" in path.read_text()}
    assert readers == {"context", "hosts"}  # a hook has no context


def test_there_is_no_import_circle_even_among_late_imports():
    def module_of(imported):
        return imported if imported in MODULES else imported.rpartition(".")[0]

    graph = {name: set(map(module_of, imported)) - {name} for name, imported in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph)


def test_the_script_that_ends_a_dead_supervisors_processes_imports_nothing_of_ours():
    assert IMPORTS["os_sdlc.system.descendants"] == set()


def test_only_the_command_line_prints():
    printing = r"(?m)^\s*print\((?!.*file=server)|sys\.std(out|err)"
    assert {layer_of(path) for path in SOURCES if re.search(printing, path.read_text())} == {"cli"}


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
