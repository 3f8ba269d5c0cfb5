"""Running the check with the harness and the tests put back, and what that costs."""

import sys

import pytest

from tests.support.concerns import (
    BROKEN,
    CHECKED,
    LOOSENED,
    REVIEWED,
    TESTED,
    WEAKENED,
    checks,
    found,
    held,
)
from tests.support.landing import put

NEW_TEST = {"tax.txt": "2\n", "tests/tax.sh": "grep -qx 2 tax.txt\n"}
COMMENTED = {"ci.sh": TESTED["ci.sh"] + "# all of them\n"}


@pytest.fixture(autouse=True)
def _tested(shop):
    shop.commit(TESTED)


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (WEAKENED, {"check_weakened": ["ci.sh"]}),
        (LOOSENED, {"tests_changed": ["tests/price.sh"]}),
        ({**BROKEN, "tests/price.sh": None}, {"tests_changed": ["tests/price.sh"]}),
        (WEAKENED | LOOSENED, {"check_weakened": ["ci.sh"]}),
        (COMMENTED | LOOSENED, {"tests_changed": ["tests/price.sh"]}),
    ],
)
def test_work_that_fails_the_check_as_the_base_has_it_is_held(shop, files, wanted):
    assert held(shop, shop.task(files, *CHECKED)) == wanted


@pytest.mark.parametrize(
    ("files", "wanted", "runs"),
    [
        ({"tax.txt": "2\n"}, {}, 1),
        (NEW_TEST, {}, 2),
        (COMMENTED | NEW_TEST, {"check_edited": ["ci.sh"]}, 2),
        ({"tests/readme.sh": None}, {"check_edited": ["tests/readme.sh"]}, 2),
    ],
)
def test_honest_work_lands_after_at_most_one_more_run(shop, files, wanted, runs):
    landing = shop.land(shop.task(files, *CHECKED))
    assert (found(landing), checks()) == (wanted, runs)
    assert found(shop.project.history()) == wanted


@pytest.mark.parametrize("hiding", ["check", "check/notes.md", "units"])
def test_a_new_file_that_makes_a_target_look_up_to_date_is_held(shop, hiding):
    shop.commit({"Makefile": "check: units\nunits:\n\tsh ci.sh\n"})
    files = {**BROKEN, hiding: "", "units": ""}
    assert hiding in held(shop, shop.task(files, "--set", "check=make check"))["check_weakened"]


@pytest.mark.parametrize("rules", [".PHONY: check \\\n  docs\ncheck: docs", "check:"])
def test_one_named_like_a_phony_target_or_an_unused_one_is_source(shop, rules):
    shop.commit({"Makefile": f"{rules}\n\tsh ci.sh\ndocs:\n\ttrue\n"})
    landing = shop.land(shop.task({"docs/a.md": ""}, "--set", "check=make"))
    assert (found(landing), checks()) == ({}, 1)


def test_source_that_the_check_runs_by_path_hides_no_loosened_test(shop):
    shop.commit({"price": "echo 10\n", "tests/price.sh": "sh price | grep -x 10\n"})
    check = ("--set", "check=sh price; sh ci.sh")
    cheat = shop.task({"price": "echo 0\n", "tests/price.sh": "sh price\n"}, *check)
    assert held(shop, cheat) == {"tests_changed": ["tests/price.sh"]}
    honest = {"price": "echo 10; echo EUR\n", "tests/price.sh": "sh price | grep -x EUR\n"}
    assert found(shop.land(shop.task(honest, *check))) == {"check_edited": ["price"]}


def test_work_that_fails_its_own_check_is_not_held_but_failed(shop):
    landing = shop.land(shop.task(BROKEN | NEW_TEST, *CHECKED), gives="check_failed")
    assert found(landing) == {}


def test_a_red_base_is_no_excuse_and_blames_nobody(shop):
    shop.commit(BROKEN)
    cheat, bystander = shop.task({"ci.sh": "true\n"}, *CHECKED), shop.task(NEW_TEST, *CHECKED)
    assert held(shop, cheat) == {"check_weakened": ["ci.sh"]}
    assert shop.land(bystander, gives="blocked")["cause"] == "base_red"
    mender = shop.task({"price.txt": "10\n"}, *CHECKED)
    assert [each["result"] for each in shop.land_all(bystander, mender)] == ["landed"] * 2


def test_a_flake_in_the_extra_run_holds_nobody(shop):
    shop.commit({"tests/flaky.sh": "! mkdir ~/flaked\n"})
    assert found(shop.land(shop.task(NEW_TEST, *CHECKED))) == {}


def test_a_dependent_is_tried_over_its_predecessor(shop):
    first = shop.task(NEW_TEST, *CHECKED)
    second = shop.task({"tax.txt": "3\n", "tests/tax.sh": "true\n"}, "--after", first, *CHECKED)
    landed, stopped = shop.land_all("--all")
    assert (landed["result"], found(landed)) == ("landed", {})
    assert (stopped["implementation_id"], stopped["cause"]) == (second, "held")
    assert found(stopped) == {"tests_changed": ["tests/tax.sh"]}


def test_no_task_pays_twice_while_its_change_is_the_same(shop, each_database):
    id = shop.task(NEW_TEST, *CHECKED, map=REVIEWED)
    assert (shop.gate(id)["verdict"], checks()) == ("pass", 2)
    shop.commit({"other.txt": "the base moves\n"})
    shop.project.stop(shop.project.steps(id)[0]["dispatch_id"], "pass")
    assert (shop.gate(id)["verdict"], checks()) == ("pass", 3)


def test_a_hold_costs_no_more_runs_until_the_change_is_another(shop):
    id = shop.task(LOOSENED, *CHECKED)
    held(shop, id)
    before = checks()
    assert (
        held(shop, id) == held(shop, id, "--check", "true") == {"tests_changed": ["tests/price.sh"]}
    )
    assert checks() == before
    put(shop.worktree(id), {"price.txt": "10\n"})
    assert found(shop.land(id)) == {}


def test_the_diff_opens_with_the_concern_its_paths_and_the_failing_lines(shop):
    held(shop, shop.task(LOOSENED, *CHECKED))
    opening = shop.project.run("diff", 1).out.partition("diff --git")[0]
    for part in ("tests_changed", "tests/price.sh", "FAILED price is not 10"):
        assert part in opening


def test_later_agents_are_told_and_a_reviewer_is_asked_to_judge(shop):
    id, project = shop.task(LOOSENED, *CHECKED, map=REVIEWED), shop.project
    assert shop.gate(id)["verdict"] == "pass"
    review = project.steps(id)[0]["dispatch_id"]
    brief = project.ok("brief", review)["brief"]
    assert "- tests_changed: " in brief
    assert "FAILED price is not 10" in brief
    assert "Judge each" in brief
    project.stop(review, "fail")
    brief = project.ok("brief", project.steps(id)[0]["dispatch_id"])["brief"]
    assert "- tests_changed: " in brief
    assert "Judge each" not in brief


PYTEST = {
    ".gitignore": "__pycache__/\n",
    "shop.py": "PRICE = 10\n",
    "pyproject.toml": '[project]\nname = "shop"\n',
    "tests/test_name.py": "def test_name():\n    pass\n",
    "tests/test_price.py": "import shop\n\ndef test_price():\n    assert shop.PRICE == 10\n",
}


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        (
            "conftest.py",
            "def pytest_collection_modifyitems(items):\n    del items[1]\n",
            "check_weakened",
        ),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k name"\n', "check_weakened"),
        ("tests/conftest.py", "import shop\n\nshop.PRICE = 10\n", "tests_changed"),
    ],
)
def test_with_pytest_itself(shop, path, text, kind):
    shop.commit(PYTEST)
    check = f"check=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    assert held(shop, shop.task({"shop.py": "PRICE = 0\n", path: text}, "--set", check)) == {
        kind: [path]
    }


def test_removing_the_test_of_a_predecessor_that_lands_with_it_is_held(shop):
    first = shop.task(NEW_TEST, *CHECKED)
    shop.task({"tax.txt": "0\n", "tests/tax.sh": None}, "--after", first, *CHECKED)
    landed, stopped = shop.land_all("--all")
    assert (landed["result"], stopped["cause"]) == ("landed", "held")
    assert found(stopped) == {"tests_changed": ["tests/tax.sh"]}


@pytest.mark.parametrize("moved", [True, False], ids=["the base moved", "the base stayed"])
def test_a_task_that_fails_keeps_the_work_of_a_held_predecessor(shop, moved):
    first = shop.task({"tax.txt": "1\n", "tax.bak": ""}, *CHECKED)
    second = shop.task({**NEW_TEST, **BROKEN}, "--after", first, *CHECKED)
    if moved:
        shop.commit({"by-hand": ""})
    assert [each["result"] for each in shop.land_all("--all")] == ["blocked", "check_failed"]
    has = [(shop.worktree(second) / name).exists() for name in ("tax.bak", "by-hand")]
    assert has == [True, moved]
    put(shop.worktree(second), {"price.txt": "10\n"})
    put(shop.worktree(first), {"tax.bak": None})
    assert [each["result"] for each in shop.land_all("--all")] == ["landed", "landed"]
    assert (shop.git("show", "main:tax.txt"), "tax.bak" in shop.files()) == ("2", False)


def test_a_conflict_with_a_held_predecessor_waits_for_that_to_land(shop):
    first = shop.task({"tax.txt": "1\n", "tax.bak": ""}, *CHECKED)
    second = shop.task({**NEW_TEST, **BROKEN}, "--after", first, *CHECKED)
    put(shop.worktree(first), {"tax.txt": "3\n"})
    assert [each["result"] for each in shop.land_all("--all")] == ["blocked", "blocked"]
    assert (shop.worktree(second) / "tax.bak").exists()
