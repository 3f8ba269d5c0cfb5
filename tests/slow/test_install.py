"""The product as a user gets it: installed outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.programs import CHECKOUT
from tests.support.project import Project


def test_the_demo_takes_a_backlog_to_a_green_main_and_touches_nothing_of_the_persons(
    project, tmp_path
):
    result = project.call("demo", "--json", env={"OS_SDLC_DB": str(tmp_path / "mine.db")})
    rows = result.json["implementations"]
    assert [bool(row["landed_commit"]) for row in rows] == [True] * 7
    story = (
        "FAILED stopped_without_settlement",
        "$ os-sdlc report",
        ") conflict",
        "resolve (",
        "green",
    )
    places = [result.err.rindex(words) for words in story[1:]]
    assert "This run: 3 need you" in result.err
    assert (story[0] in result.err, places) == (True, sorted(places))
    batch, history = result.err.partition("$ os-sdlc land --all")[2].split("$ git log")
    assert re.findall("checking .*", batch) == ["checking main with tasks 5, 6 and 7"]
    subjects = [f"  * {row['task']}" for row in rows] + ["  * Open a shop"]
    assert sorted(history.split("\n\n")[0].splitlines()[1:]) == sorted(subjects)
    assert [*tmp_path.glob("mine.db*"), *tmp_path.glob("tmp/*")] == []


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, source):
    def run(*command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    copy = Project(tmp_path / "copy")
    for name in run("git", "-C", CHECKOUT, "ls-files", "-co", "--exclude-standard").splitlines():
        if (CHECKOUT / name).exists():
            (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy.root / name, follow_symlinks=False)
    copy.commit()
    wanted = f"git+file://{copy.root}"
    if source == "wheel":
        run(sys.executable, "-m", "build", copy.root, "-o", "dist")  # by way of the sdist
        [wanted] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "-q", wanted)
    shutil.rmtree(copy.root)
    assert "FAILED stopped_without_settlement" in run("env/bin/os-sdlc", "demo")
    assert "is valid" in run("env/bin/os-sdlc", "validate", "bugfix")
    assert "SKILL.md" in run("env/bin/os-sdlc", "setup", "codex")
    web = subprocess.run(["env/bin/os-sdlc", "web"], capture_output=True, text=True, timeout=60)
    assert f"uv pip install --python {tmp_path}/env/bin/python '.[web]'" in web.stderr
