"""What a step imports, and how it finds that."""

import datetime
import json
from importlib.machinery import PathFinder

import pytest

from os_sdlc.importing import OwnModuleFinder
from tests.support.checkout import SOURCES
from tests.support.programs import CHECKOUT
from tests.support.project import python

HEAVY = {
    *("sqlalchemy", "alembic", "yaml", "rich", "click"),
    *("dataclasses", "pathlib", "subprocess", "typing"),
}
# Nothing is overdue, nobody is to be notified, and the step is an agent's.
NOT_NEEDED = {f"os_sdlc.workflow.{name}" for name in ("reaper", "alerts", "kinds.land")}


@pytest.mark.parametrize(
    "line",
    [
        ["subagent-stop", "1", "--verdict", "again", "--content", "x", "--json"],
        ["status", "--json"],
        ["next-step"],
        ["subagent-start", "1"],
        ["hook", "claude"],
    ],
    ids=lambda line: line[0],
)
def test_the_step_loop_imports_nothing_heavy_or_needless(project, line):
    project.begin()
    payload = project.write("payload.json", '{"hook_event_name": "Stop", "background_tasks": []}')
    script = (
        f"import os, sys; os.dup2(os.open({str(payload)!r}, 0), 0); before = set(sys.modules)\n"
        f"from os_sdlc.cli.entry import run; assert run({line}) == 0\n"
        "import json; print(json.dumps(list(set(sys.modules) - before)))"
    )
    loaded = set(json.loads(python("-c", script).stdout.splitlines()[-1]))
    assert "_sqlite3" in loaded
    assert loaded & (HEAVY | NOT_NEEDED) == set()


def described(spec):
    return spec.origin, spec.cached, spec.parent, spec.submodule_search_locations, vars(spec.loader)


def test_our_finder_finds_each_module_as_python_does():
    assert SOURCES
    for source in SOURCES:
        path = source.parent if source.stem == "__init__" else source.with_suffix("")
        name, folders = ".".join(path.relative_to(CHECKOUT).parts), [str(path.parent)]
        if name != "os_sdlc":
            ours = OwnModuleFinder().find_spec(name, folders)
            assert described(ours) == described(PathFinder.find_spec(name, folders))


@pytest.mark.parametrize("name", ["os_sdlc.missing", "os_sdlc.maps", "os_sdlc_plug_in.text"])
def test_our_finder_leaves_the_rest_to_python(name):
    assert OwnModuleFinder().find_spec(name, [str(CHECKOUT / "os_sdlc")]) is None


def test_datetime_is_whole_once_imports_are_sped_up():
    script = (
        "from os_sdlc.importing import speed_up_imports; speed_up_imports()\n"
        "import datetime; print(*dir(datetime))"
    )
    assert set(python("-c", script).stdout.split()) >= set(datetime.__all__)
