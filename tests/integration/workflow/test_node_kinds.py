"""A kind of node is one module, which only the table names."""

import re
from pathlib import Path

import pytest

from os_sdlc.model import FAIL, PASS, Outcome, Worker
from os_sdlc.workflow.kinds import KINDS, kind_named
from os_sdlc.workflow.kinds.base import Kind
from tests.support.programs import CHECKOUT
from tests.support.project import python

PUBLISHING = """
vars: {check: 'true'}
nodes:
  ship:
    publish: ${check}
    edges: {pass: complete, conflict: mend, fail: failed}
  mend: {run: rm in-the-way, edges: {pass: ship}}
"""


class Publish(Kind):
    """Our own Python does the work, around a check, and has a verdict of its own."""

    name = "publish"
    worker = Worker.COMMAND
    keys = ("publish", "deadline_minutes")
    verdicts = (PASS, "conflict", FAIL)
    text_is_script = True
    label = "publishes"
    sign = "^"
    shape = (">", "]", "shape=cds")

    def read(self, node, fields, defaults):
        return node._replace(text=fields.required("publish", "check"))

    def carry_out(self, job):
        task = job.task
        if Path(task.directory, "in-the-way").exists():
            return Outcome("conflict", "Something is in the way.")
        checked = job.run_script(job.node.text)
        if checked.verdict == PASS:
            Path(task.directory, "published").touch()
        return checked


@pytest.fixture
def added(monkeypatch):
    monkeypatch.setitem(KINDS, Publish.name, f"{__name__}:Publish")


@pytest.mark.usefixtures("added")
class TestAKindAddedToTheTable:
    def test_it_validates(self, project):
        ship, _ = project.ok("validate", project.write("map.yaml", PUBLISHING))["nodes"]
        assert (ship["kind"], ship["text"]) == ("publish", "${check}")

    @pytest.mark.parametrize(
        ("old", "new", "complaint"),
        [
            ("conflict:", "clash:", "name its edges pass, conflict, fail and error"),
            (" ${check}", "", "node 'ship' has no check"),
            ("${check}", "${chekc}", "runs ${chekc}, which is not replaced"),
            ("publish:", "pubilsh:", "use publish"),
            ("run: rm in-the-way", "run: x, publish: y", "'publish' does not apply"),
            ("run: rm in-the-way", "parallel: {b: {publish: y}}", "can't be 'publish'"),
        ],
    )
    def test_its_mistakes_are_found(self, project, old, new, complaint):
        error = project.error("validate", project.write("map.yaml", PUBLISHING.replace(old, new)))
        assert complaint in error["message"] + error["remedy"]

    def test_it_is_drawn(self, project):
        path = project.write("map.yaml", PUBLISHING.replace(", fail: failed", ""))

        def drawn(language):
            return project.ok("graph", path, "--format", language)["drawing"]

        assert "^ ${check}" in drawn("text")
        assert "fail (implicit)" in drawn("text")
        assert 'n1>"ship<br>publishes<br>deadline 20 min"]' in drawn("mermaid")
        assert "shape=cds" in drawn("dot")

    def test_the_runner_runs_it(self, project, each_database):
        project.write("in-the-way", "")
        project.start(PUBLISHING)
        project.ok("run")
        done = [(each["kind"], each["verdict"]) for each in project.history()["dispatches"]]
        assert done == [("publish", "conflict"), ("run", "pass"), ("publish", "pass")]
        assert (project.root / "published").exists()

    def test_a_gate_runs_it_for_an_orchestrator(self, project):
        [step] = project.steps(project.start(PUBLISHING, "--set", "check=echo Broken; false"))
        assert step["action"] == "run_gate"
        assert project.run("gate", "--dispatch", step["dispatch_id"]).status == 1
        assert project.ending(1) == "fail"
        assert "Broken" in project.dispatch(1)["content"]
        assert not (project.root / "published").exists()


def test_the_table_has_each_kind_under_its_own_name():
    assert [kind_named(name).name for name in KINDS] == list(KINDS)


def test_no_other_source_names_a_kind():
    names = "|".join(KINDS)
    naming = re.compile(
        rf"""
        kinds(\.|\ import\ .*\b)({names})\b   # imports its module
        | (KINDS\[|kind_(named|if_known)\()["']   # picks it from the table
        | \bkind\b.*["']({names})["'] | ["']({names})["'].*\bkind\b   # compares with its name
        | ["']parallel["']                    # the other names are also commands or permissions
        """,
        re.VERBOSE,
    )
    package = CHECKOUT / "os_sdlc"
    files = [path for ending in ("py", "html", "js") for path in package.rglob(f"*.{ending}")]
    found = {path.parent for path in files if naming.search(path.read_text())}
    assert found - {package / "migrations/versions"} == {package / "workflow/kinds"}


def test_the_kinds_do_not_import_the_loader():
    script = "import sys, os_sdlc.workflow.kinds as k; [*map(k.kind_named, k.KINDS)]"
    loaded = python("-c", f"{script}; print(*sys.modules)").stdout.split()
    assert "os_sdlc.workflow.kinds.submap" in loaded
    assert [name for name in loaded if name.startswith(("yaml", "os_sdlc.mapfile"))] == []
