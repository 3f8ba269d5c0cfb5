"""A backlog goes in, and tested work lands on the base branch, with no glue."""

import json
from collections import Counter

import pytest

from tests.support import shop

MARKDOWN = "# Tonight\n\n" + "".join(f"- [ ] {task}\n" for task in shop.TASKS) + "- [x] done\n"
# Each module imports the one two before it, and the file names them in the wrong order.
YAML = "".join(
    f"- {json.dumps(entry)}\n"
    for entry in [
        *(
            {"task": f"add m{n} m{n - 2}", "key": f"m{n}", "after": f"m{n - 2}"}
            for n in range(7, 1, -1)
        ),
        *({"task": f"add m{n}", "key": f"m{n}"} for n in (0, 1)),
        *({"task": task, "priority": 5} for task in shop.TASKS[:4]),
    ]
)


@pytest.mark.parametrize(
    ("name", "backlog", "database"),
    [("tasks.md", MARKDOWN, "sqlite"), ("tasks.yaml", YAML, "postgres")],
    ids=["markdown", "yaml"],
)
def test_twelve_tasks_land_and_main_is_never_red(
    project, request, monkeypatch, tmp_path, name, backlog, database
):
    if database == "postgres":
        monkeypatch.setenv("OS_SDLC_DB", request.getfixturevalue("postgres_server").new_database())
    agent, file = shop.make(project), project.write(f"../{name}", backlog)
    flags = ("--map", "ship", "--set", f"check={shop.CHECK}", "--prepare", shop.PREPARE)
    assert len(project.ok("start", "--backlog", file, *flags)["implementations"]) == 12
    project.write("src/shop/mine.txt", "The person's own draft.")

    result = project.call("run", "--jobs", 4, "--agent-command", agent)
    assert result.status == 0, result.out
    histories = [project.history(id) for id in range(1, 13)]
    landings = [each for it in histories for each in it["dispatches"] if each["node"] == "land"]
    assert Counter(each["verdict"] for each in landings) == {"pass": 12, "conflict": 1, "fail": 1}
    assert len({it["landed_commit"] for it in histories} - {None}) == 12
    landed = shop.assert_every_landing_is_green(project, tmp_path / "clone")
    assert len(landed) == len(set(landed)) == 12
    assert project.git("status", "--porcelain") == "?? src/shop/mine.txt"
    assert "Corner Open" in (project.root / "src/shop/__init__.py").read_text()

    project.ok("prune")
    assert (project.git("branch"), len(project.git("worktree", "list").splitlines())) == (
        "* main",
        1,
    )
