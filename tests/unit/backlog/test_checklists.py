"""What a Markdown backlog means: marks, headings, order, and front matter."""

import pytest

from os_sdlc.backlog.entries import key_from
from tests.unit.backlog.reading import entries, listed, problems, skipped, tasks, warnings


def order(text, **more):
    """For each task, what it waits for; each by the last word of its title."""
    found = entries(text, **more)
    names = {each.key: each.text.partition("\n")[0].split()[-1] for each in found}
    return {names[each.key]: "".join(names[key] for key, _ in each.after or ()) for each in found}


def test_each_mark_has_its_meaning():
    listing = listed(
        r"""
        - [/] Begun
        - [~] Put off
        - [-] Going on
        - [!] Urgent
        - [ ] ~~Use XML~~ Use JSON
        - [ ]**Bold**
        - [ ] ~~Dropped~~ (too dear)
          - [ ] Its part
        - [ ] T004 [P] ~~Struck~~
        - [ ]* 1.3 Test it
        - [ ]\* 1.4 Escaped
        - [✓] Ticked
        - [?] Unsure
        """
    )
    started = ["Begun", "Put off", "Going on", "Urgent", "~~Use XML~~ Use JSON", "**Bold**"]
    assert [each.text for each in listing.entries] == started
    assert skipped(listing) == [
        ("~~Dropped~~ (too dear)", "done"),
        ("Its part", "done"),
        ("T004 [P] ~~Struck~~", "done"),
        ("1.3 Test it", "optional"),
        ("1.4 Escaped", "optional"),
        ("Ticked", "done"),
    ]
    assert warnings(listing) == ["this is not a task"]


def test_headings_follow_the_text_and_the_key_is_that_of_the_item_alone():
    first, second, third = entries(
        """
        Spring
        ======
        ## Vouchers ##
        - [ ] Reject a negative amount
          ## part of the item
        ```
        # no heading
        ```
        **Later:**
        - [x] Cart
          - [ ] Round the totals
        ## Search
        - [ ] Index it
        """
    )
    own = "Reject a negative amount\n## part of the item"
    assert (first.text, first.key) == (f"{own}\n\nUnder: Spring > Vouchers", key_from(own))
    assert second.text == "Round the totals\n\nUnder: Spring > Vouchers > Later > Cart"
    assert third.text == "Index it\n\nUnder: Spring > Search"


TWICE = "## Cart\n- [ ] Test it\n## Search\n- [ ] Test it\n"


def test_a_later_item_with_the_same_text_is_another_task_whatever_is_done_to_the_first():
    cart, search = entries(TWICE)
    assert key_from("Test it") == cart.key != search.key
    ticked = TWICE.replace("[ ]", "[x]", 1)
    assert [each.key for each in entries(ticked, stored={cart.key: cart.text})] == [search.key]
    both = {cart.key: cart.text, search.key: search.text}
    removed = entries(TWICE[TWICE.index("## Search") :], stored=both)
    assert [each.key for each in removed] == [search.key]
    above = entries(f"## Login\n- [ ] Test it\n{TWICE}", stored=both)
    assert [each.key in both for each in above] == [False, True, True]
    assert len({each.key for each in above}) == 3


def test_an_item_with_no_heading_differs_from_an_earlier_one_that_has_one():
    assert len({each.key for each in entries("- [x] Cart\n  - [ ] Test it\n- [ ] Test it\n")}) == 2


def test_an_item_that_was_stored_without_its_headings_is_known():
    stored = {key_from("Test it"): "Test it"}
    assert [each.key for each in entries(TWICE.replace("[ ]", "[x]", 1), stored=stored)] == [
        *stored
    ]
    assert [each.key in stored for each in entries(TWICE, stored=stored)] == [True, False]


def test_a_repeated_item_is_a_mistake_only_in_a_bare_list():
    [problem] = problems("\n- [ ] Test it\n- [ ] Test it\n")
    assert (problem.line, problem.message) == (3, "this task is repeated (first on line 2)")
    assert len({each.key for each in entries("## Cart\n" + "- [ ] Test it\n" * 4)}) == 4


@pytest.mark.parametrize(
    "text",
    [
        "## Acceptance Criteria\n- [ ] Fast\n### More\n- [ ] Neat\n## Work\n- [ ] Build",
        "### 4. Definition of done (DoD)\n- [ ] Fast\n- [ ] Neat\n### Work\n- [ ] Build",
        "**Success criteria:**\n\n- [ ] Fast\n- [ ] Neat\n\nThe work:\n- [ ] Build",
        "ACCEPTANCE CRITERIA\n  - [ ] Fast\n  - [ ] Neat\n- [ ] Build",
        "- **Acceptance criteria**:\n  - [ ] Fast\n  - [ ] Neat\n- [ ] Build",
        "- [x] Old\n  Acceptance criteria:\n  - [ ] Fast\n  - [ ] Neat\n- [ ] Build",
        "## Success Criteria: MVP\n- [ ] Fast\n- [ ] Neat\n## Work\n- [ ] Build",
        "## _Definition of Done_\n- [ ] Fast\n- [ ] Neat\n## Work\n- [ ] Build",
        "Phase 1: Success criteria\n- [ ] Fast\n- [ ] Neat\n\nThe work:\n- [ ] Build",
        "## Acceptance criteria\n- [ ] Fast\n- [ ] Neat\n\nPhase 2\n---\n- [ ] Build",
        "**Success criteria:**\n**CI:**\n- [ ] Fast\n**Eye:**\n- [ ] Neat\n## Work\n- [ ] Build",
        "**Success criteria:**\n- [ ] Fast\n- [ ] Neat\n**Work:**\n- [ ] Build",
        "# Define success criteria\n- [ ] Build\n## ✅ Success Criteria\n- [ ] Fast\n- [ ] Neat",
    ],
)
def test_criteria_are_not_tasks(text):
    listing = listed(text)
    assert [each.text.split()[0] for each in listing.entries] == ["Build"]
    assert skipped(listing)[-2:] == [("Fast", "not a task"), ("Neat", "not a task")]


def test_a_spec_kit_plan_is_in_order_but_for_marked_neighbours():
    text = """
        # Tasks: Vouchers
        ## Phase 1: Setup
        - [ ] T001 Make a
        - [ ] T002 [P] Make b
        ## Phase 2: Story
        ### Tests
        - [ ] T003 [P] [US1] Make c
        - [x] T004 [P] [US1] Make done
        - [ ] T005 [P] [US1] Make d
        ### Code
        - [ ] T006 [P] Make e
        - [ ] T007 [P] Make (depends on T006) f
        - [x] T008 Make done
        - [ ] T009 [P] Make g
        ## Notes
        - [ ] Some day h
    """
    expected = {"a": "", "b": "a", "c": "b", "d": "b", "e": "cd", "f": "e", "g": "f", "h": ""}
    assert order(text) == expected


def test_a_kiro_plan_goes_on_where_it_was_left():
    text = """
        - [x] 1. Cart
          - [x] 1.1 Model
          - [ ] 1.2 Make a
            - _Requirements: 2.1_
          - [ ]* 1.3 Test it
          - [-] 1.4 Make b
        - [ ] 2. Make c
          - [ ] 2.1 Part of it
        - [ ] 3. Make d
    """
    assert order(text) == {"a": "", "b": "a", "c": "b", "d": "c"}


@pytest.mark.parametrize(
    "heading", ["## Phase {}: X\n#tag", "###Task {}", "## {}. X", "**PHASE {}**\n**Code**"]
)
def test_a_section_waits_for_all_of_the_last_one_that_has_work(heading):
    lists = ["- [ ] a\n- [ ] b", "- [x] done", "- [ ] c\n- [ ] d"]
    text = "\n".join(f"{heading.format(n)}\n{each}" for n, each in enumerate(lists, 1))
    assert order(text) == {"a": "", "b": "", "c": "ab", "d": "ab"}


@pytest.mark.parametrize(
    "headings",
    [
        ("## Phase 1", "## Final Phase: Polish"),
        ("## Phase 1", "## Phase N: Polish"),
        ("## Phase I", "## Phase II"),
        ("## Phase one", "## Phase Two"),
        ("## :tada: Phase #1", "## _Phase 2_"),
        ("## 1\\. Data", "## 2\ufe0f\u20e3 Phase 2"),
        ("Phase 1: Data", "Phase 2 - API"),
        ("**Phase 1:** Data", "__Phase 2__"),
        ("<summary>Phase 1</summary>", "<details><summary>Phase 2</summary>"),
        ("- **Phase 1: Data**", "- Phase 2"),
        ("1. **Data**", "2. **API**"),
    ],
)
def test_phases_are_in_order_however_they_are_written(headings):
    text = "{}\n   - [ ] a\n   - [ ] b\n\n{}\n   - [ ] c\n".format(*headings)
    assert order(text) == {"a": "", "b": "", "c": "ab"}


@pytest.mark.parametrize(
    ("first", "second", "under"),
    [
        ("1. Database", "2. API", "2. API"),
        ("1) Database\n", "2) API\nSome words.", "2) API"),
        ("**Phase 1**\n1. Database", "2. API", "Phase 1 > 2. API"),
        ("Phase 1 Setup", "Phase 2 API and UI", "Phase 2 API and UI"),
        ("**Phase 1: A**\n### Backend", "**Phase 2: B**\n### Backend", "Phase 2: B > Backend"),
        ("# Shop\nPhase 1: A\n\n## Backend", "Final Phase", "Shop > Final Phase"),
    ],
)
def test_a_section_needs_no_indent_or_colon_and_may_hold_headings(first, second, under):
    text = f"{first}\n- [ ] a\n- [ ] b\n\n{second}\n- [ ] c\n"
    assert order(text) == {"a": "", "b": "", "c": "ab"}
    assert tasks(text)[-1] == f"c\n\nUnder: {under}"


def test_a_bold_phase_holds_its_headings_and_steps_until_a_higher_heading():
    text = """
        **Phase 1**
        ### Backend
        **Step 1**
        - [ ] a
        ### Frontend
        - [ ] b
        **Phase 2**
        - [ ] c
        ## Notes
        - [ ] d
    """
    assert order(text) == {"a": "", "b": "a", "c": "b", "d": ""}
    assert tasks(text)[0] == "a\n\nUnder: Phase 1 > Backend > Step 1"


@pytest.mark.parametrize(
    ("above", "under"),
    [
        ("Phase 2 needs more thought", ""),
        ("Phase 2 API work is postponed", ""),
        ("Phase 2 API work comes later.", ""),
        ("1. Keep it small\n2. Test it\n", ""),
        ("1. Keep it small\n\nThe work:", ""),
        ("**Phase 1: A**\n**Phase 2: B**\n## Work", "\n\nUnder: Work"),
        ("## Cart\n**Phase 1: A**\n## Work", "\n\nUnder: Work"),
    ],
)
def test_notes_and_overviews_are_not_sections(above, under):
    assert tasks(f"{above}\n- [ ] a\n") == [f"a{under}"]


def test_a_bullet_is_a_heading_of_what_is_indented_under_it():
    text = """
        - **Cart:**
          - A note
          - [ ] Test it
        - Search

          - Index
            - [ ] Test it

        Phase 2 is not planned yet.
        - [ ] Ship
    """
    assert tasks(text) == ["Test it\n\nUnder: Cart", "Test it\n\nUnder: Search > Index", "Ship"]


@pytest.mark.parametrize(
    ("below", "expected"),
    [
        ("table until May", ["this is left out of the task above"]),
        ("\n```python\nassert kept\n```", ["this is left out of the task above"]),
        ("## [ ] Add login", ["this is not a task"]),
        ("- [o] Add login", ["this is not a task"]),
        ("- \\[ \\] Add login", ["this is not a task"]),
        ("- ☐ Add login", ["this is not a task"]),
        ("\nOther words", []),
        ("Later:\n- [P] means parallel", []),
        ("1. A note", []),
    ],
)
def test_what_may_be_work_and_is_left_out_gets_a_warning(below, expected):
    assert warnings(listed(f"- [ ] Keep the old\n{below}\n")) == expected


def test_marked_sections_go_side_by_side():
    text = """
        ## Task 1 [P]
        - [ ] **Step 1:** a
        - [ ] **Step 2:** b
        ## Task 2 [P]
        - [ ] c
        ## Task 3
        - [ ] d
    """
    assert order(text) == {"a": "", "b": "a", "c": "", "d": "bc"}


def test_other_numbers_give_no_order():
    text = (
        "## 2027 plans\n1. [ ] 404 page a\n2. [ ] 3D view b\n## Tasks\n3. [ ] #12 c\n4. [ ] #13 d"
    )
    assert set(order(text).values()) == {""}


def test_two_wide_phases_keep_their_order_with_few_links():
    phases = (f"## Phase {p}\n" + "".join(f"- [ ] {p}x{n}\n" for n in range(500)) for p in (1, 2))
    later = entries("".join(phases))[500:]
    assert len(later[0].after) == 500
    assert [key for key, _ in later[-1].after] == [later[0].key]
    assert sum(len(each.after) for each in later) < 5_000


def test_a_new_task_waits_for_the_new_ones_that_its_stored_blockers_would():
    stored = {key_from(each): each for each in "acd"}
    phases = ["- [ ] a\n- [ ] b", "- [ ] c", "- [ ] d", "- [ ] e", "- [ ] f"]
    text = "".join(f"## Phase {n}\n{each}\n" for n, each in enumerate(phases))
    assert order(text, stored=stored) == {"a": "", "b": "", "c": "", "d": "", "e": "db", "f": "e"}


def test_wide_phases_around_a_stored_one_keep_their_order_with_few_links():
    first, last = ("".join(f"- [ ] {p}{n}\n" for n in range(500)) for p in "ab")
    text = f"## Phase 1\n{first}## Phase 2\n- [ ] Old\n## Phase 3\n{last}"
    later = entries(text, stored={key_from("Old"): "Old"})[501:]
    assert len(later[0].after) == 501
    assert [key for key, _ in later[-1].after] == [key_from("Old"), later[0].key]


TASK_FILE = """\
---
id: TASK-7
title: 'Export: orders'
status: To Do
assignee: @ann
labels:
  - money
dependencies:
- task-3
priority: high
---

<!-- AC:BEGIN -->
- [ ] #1 It has a header
<!-- AC:END -->
"""


@pytest.mark.parametrize("name", ["task-7.md", "stdin"])
@pytest.mark.parametrize(
    "text", [TASK_FILE, "\ufeff\n" + TASK_FILE.replace("\n", " \r\n").replace("--> ", "-->")]
)
def test_a_file_with_a_title_in_its_front_matter_is_one_task(text, name):
    [task] = entries(text.encode(), name, stored={"task-3": "Earlier"})
    assert (task.key, task.priority, task.after) == ("TASK-7", 1, [("task-3", 1)])
    assert task.text == "Export: orders\n\n- [ ] #1 It has a header"
    assert tasks(text.replace("To Do", "DONE").encode(), name) == []


@pytest.mark.parametrize("field", ["done: true", "completed: 2026-12-01", "status: 4. Done"])
def test_front_matter_may_say_that_the_task_is_done(field):
    assert skipped(listed(f"---\ntitle: Old\n{field}\n---\n")) == [("Old", "done")]


def test_a_checklist_that_is_one_task_by_its_title_says_so():
    listing = listed("---\nTitle: Sprint 4\n---\n- [ ] One\n- [ ] Two\n")
    assert (len(listing.entries), "is one task" in warnings(listing)[0]) == (1, True)


def test_a_mistake_in_front_matter_has_its_line():
    [problem] = problems("---\nid: a-1\ntitle: Fix: it\n---\n", "a.md")
    assert (problem.line, "quote" in problem.remedy) == (3, True)
