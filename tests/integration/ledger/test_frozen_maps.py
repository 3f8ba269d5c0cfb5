"""A frozen map that can't be read stops its own task, and no other."""

import json

import pytest

from os_sdlc.ledger import maps
from tests.support.commands import DONE
from tests.support.maps import LINE

CHANGES = {
    "a later version": lambda map: map.update(version=99),
    "an unknown key": lambda map: map["nodes"][0].update(colour="red"),
    "no nodes": lambda map: map.pop("nodes"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_other_tasks_go_on_and_it_can_be_cancelled(project, each_database, monkeypatch, change):
    project.expire(project.begin(LINE))
    [(definition,)] = project.sql("SELECT definition FROM maps")
    CHANGES[change](frozen := json.loads(definition))
    project.sql("UPDATE maps SET definition = :new", new=json.dumps(frozen))
    monkeypatch.setattr(maps, "_thawed", {})

    assert project.stop(project.begin())["accepted"]
    project.start()
    assert [step["implementation_id"] for step in project.steps()] == [3]
    assert project.run("run", "--agent-command", DONE).status == 1
    assert project.history(3)["action"] == "complete"
    assert "can't be read" in project.rows()[0]["question"]
    assert "Needs you" in project.run("status").out
    assert "internal_error" not in project.run("doctor", "--json").out
    assert project.error("next-step", 1)["code"] == "unreadable_map"
    assert project.paste(project.history()["commands"][0]).status == 0
    assert project.history()["action"] == "cancelled"
