"""The manual's commands work, and its reference keeps up with the product."""

import re
import shlex
from itertools import chain

import pytest

from os_sdlc.cli.declaring import SECTIONS
from tests.support.checkout import SOURCES, blocks
from tests.support.programs import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def test_the_tutorial_lands_a_task_stops_a_bad_one_and_reverts(project):
    result = project.paste("set -e\n" + "".join(blocks("docs/quickstart.md")))
    assert result.status == 0, result.err
    shown = "".join(blocks("docs/quickstart.md", "text")).splitlines()
    quoted = [line for line in shown if not re.search(r"\.\.\.|[0-9a-f]{12}", line)]
    assert [line for line in [*quoted, "run exited with 3"] if line not in result.out] == []
    history = project.git("-C", "greetings", "log", "--format=%s", "main").splitlines()
    assert history == ['Revert "Hello, world"', "Hello, world", "Begin"]


def test_the_second_tutorial_runs_to_a_complete_task(project):
    result = project.paste("set -e\n" + "".join(blocks("docs/first-map.md")))
    assert (result.status, "Task 1 is complete" in result.out) == (0, True), result.err


def test_the_readmes_make_targets_exist(project):
    lines = [line for line in blocks("README.md")[0].splitlines() if line.startswith("make")]
    planned = [
        project.paste(
            f"cd {shlex.quote(str(CHECKOUT))} && {line.replace('make', 'make -n', 1)}"
        ).out
        for line in lines
    ]
    assert ["os-sdlc demo" in planned[0], "pytest" in planned[1]] == [True, True]


def test_the_example_map_is_valid(project):
    assert project.ok("validate", project.write("m.yaml", blocks("docs/maps.md", "yaml")[0]))[
        "valid"
    ]


def test_the_examples_import_what_exists():
    lines = [
        line for page in PAGES for line in re.findall(r"(?m)^from os_sdlc\b.*", page.read_text())
    ]
    assert lines
    exec("\n".join(lines), {})


def test_the_reference_names_every_command_error_and_field(project):
    reference = "".join(page.read_text() for page in PAGES if page.stem in ("commands", "json"))
    source = "".join(path.read_text() for path in SOURCES)
    codes = set(re.findall(r'(?:Problem|LedgerAway|LedgerReadOnly)\(\s*"(\w+)"', source))
    reply = project.stop(project.begin(), "again")
    history = project.history()
    objects = (
        reply,
        *reply["next"],
        *project.rows(),
        history,
        *history["dispatches"],
        *history["events"],
    )
    names = {*chain(*SECTIONS.values()), *codes, *(field for each in objects for field in each)}
    of_the_page = {"unknown_page", "forbidden", "out_of_date", "unread", "note_unread"}
    unprinted = {"usage", "bad_payload", *of_the_page}
    assert [name for name in names - unprinted if not re.search(rf'[`"]{name}\b', reference)] == []


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text(errors="replace")  # or a picture
        headings = [each.lower().replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", text)]
        assert anchor in ["", *headings]


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]*)", (CHECKOUT / "docs/README.md").read_text()))
    assert {page.name for page in PAGES} - linked == {"README.md"}


def test_every_listing_of_issues_that_we_show_gets_them_all_oldest_first():
    texts = [path.read_text() for path in (*SOURCES, *CHECKOUT.glob("docs/*.md"))]
    listings = re.findall(r"gh issue list.*", "\n".join(texts))
    assert listings
    assert [each for each in listings if "--limit 1000 --search sort:created-asc" not in each] == []
