"""The records of other tools: what each form means, however it was saved."""

import csv
import io
import json

import pytest

from os_sdlc.backlog.issues import named_blockers
from tests.unit.backlog.reading import entries, listed, problems, skipped, tasks, waits, warnings


def issue(number, title="Title", repository=None, **more):
    url = {"url": f"https://forge.invalid/{repository}/issues/{number}"} if repository else {}
    return {"number": number, "title": title, **url, **more}


def of(records, **more):
    return listed(json.dumps(records), **more)


def blocked_by(number, state):
    return {"nodes": [{"number": number, "state": state}], "totalCount": 1}


def test_a_blocker_counts_by_what_is_known_of_it():
    listing = of(
        [
            issue(1, "Closed", state="CLOSED"),
            issue(2, body="Blocked by #1, #3"),
            issue(3, body="Depends on: #90", blockedBy=blocked_by(90, "CLOSED")),
            issue(4, body="Blocked by #91"),
            issue(5, "Stuck", blockedBy=blocked_by(92, "OPEN")),
            issue(6, "Behind it", body="Blocked by #5"),
            issue(7, body="Blocked by #93", blockedBy=[{"number": 94, "state": "OPEN"}]),
            issue(8, blockedBy=blocked_by(92, "OPEN")),
        ],
        stored={"gh-93": "Earlier", "gh-94": "Earlier", "gh-8": "Title"},
    )
    expected = {"gh-2": ["gh-3"], "gh-3": [], "gh-4": [], "gh-7": ["gh-93", "gh-94"], "gh-8": []}
    assert waits(listing) == expected
    assert skipped(listing) == [
        ("Closed", "closed"),
        ("Stuck", "blocked: it waits for gh-92, which is open and was not started"),
        ("Behind it", "blocked: it waits for gh-5, which is skipped"),
    ]
    assert warnings(listing) == ["its blocker gh-91 is unknown, so it counts as done"]


@pytest.mark.parametrize(
    ("body", "numbers"),
    [
        ("Blocked\N{NO-BREAK SPACE}by #1", [1]),
        ("**Depends on:** #1, #2 and #3. See #4", [1, 2, 3]),
        ("blocked by #1 (the table, as in #9), #2\n\n#3 is related", [1, 2]),
        ("## Blocked by\r\n\r\n- #1 Store, unlike #9\r\n- [ ] #2\r\n\r\n## See\r\n- #3", [1, 2]),
        ("### Depends on\n\n#1", [1]),
        ("Depends on:\n#1\n#2\n#3 is related", [1, 2]),
        ("## Blocked by\n- None, but see #1", []),
        ("Blocked by PR #1, issue #2 and `#3`", [1, 2, 3]),
        ("Blocked by:\n- The store (#1)\n- #2\n\nSee #3", [1, 2]),
        ("Blocked by ~~#1~~, #2", [2]),
        ("Blocked by:\n**#1** ✅\n**#2**", [1, 2]),
        ("Blocked by #1, ~~#9 old~~ and #2. ~~Depends on #8~~", [1, 2]),
        ("Blocked by ~~#1~~\n\n#2 is related", []),
        ("Depends on:\n- the design doc\n- ~~#1~~ unlike #9\n- #2\n- See also #3", [2]),
        ("> Blocked by:\n>\n> - #1\n> - #2", [1, 2]),
        ("Blocked by: #1 - schema v1.2 (see #9), #2 - API, unlike #3", [1, 2]),
        ("Depends on: #1 Schema\n#2: API\n#3 is related", [1, 2]),
        ("Blocked by ✅ #1 ✔️, #2 :x: + #3 and by #4", [1, 2, 3, 4]),
        ("Depends on:\n- Schema (#1)\n  as in #9\n- The long\n  API (#2)", [1, 2]),
        ("- Depends on:\n  - the design doc\n  - #1\n- Follows #2", [1]),
        ("Depends on:\n- See #1\n- Related posts (#2)\n- Related: #3\n- Blocks #4", [1, 2]),
        ("- Blocked by #1\n- Like #2", [1]),
        ("Blocked by #1. See also #2", [1]),
        ("Blocked by #1, related to #2", [1]),
        ("Blocked by #1 - see also #2", [1]),
        ("Blocked by #1 - schema, related to #2", [1]),
        ("Blocked by #1 See also:\n#2", [1]),
        ("Not blocked by #1, no longer depends on #2, and unblocked by #3", []),
        ("<!-- Blocked by #1 -->\n```\nDepends on #2\n```\nIt depends on the weather, #3", []),
    ],
)
def test_blockers_are_found_in_a_body(body, numbers):
    assert named_blockers(body) == [(None, each) for each in numbers]


@pytest.mark.parametrize(
    "filler", [" ", "*", "\n", "\n- a", "\n  a", "(", "~", "> ", ":a", "a/", " #1 A", "blocked by "]
)
@pytest.mark.parametrize("opening", ["Blocked by ", "Blocked by #1 - ", "Blocked by:\n- "])
def test_a_long_body_is_read_in_time(opening, filler):
    """Matching that is not linear would take minutes."""
    assert (None, 2) in named_blockers(f"{opening}{filler * 100_000}.\n\nDepends on #2")


def test_a_blocker_may_be_a_link_with_a_title():
    body = "Blocked by [The store](https://forge.invalid/a/b/issues/1) and #2"
    assert named_blockers(body) == [("a/b", 1), (None, 2)]


def test_a_pull_request_among_issues_is_no_task():
    pull, waiting = issue(1, "Pull", pull_request={"url": "x"}), issue(2, body="Blocked by #1")
    listing = of([pull, waiting, issue(3, closed=True), issue(4, closed=False)])
    assert list(waits(listing)) == ["gh-4"]
    assert dict(listing.counts) == {"not a task": 1, "closed": 1, "blocked": 1}


def test_an_item_of_a_project_is_its_issue():
    item = {"id": "PVTI_a", "title": "Four", "content": issue(4, "Four", "a/b", body="Words")}
    [task] = of({"items": [item]}).entries
    assert (task.key, task.text) == ("gh-4", "Four\n\nWords")


def test_another_repositorys_issue_has_a_key_of_its_own():
    body = "Blocked by #4, Shop/Web#4 and https://forge.invalid/shop/plans/issues/6"
    records = [
        issue(4, "Theirs", "shop/plans"),
        issue(4, "Ours", "Shop/Web"),
        issue(5, "Last", "shop/plans", body=body),
        issue(6, "More", "shop/plans"),
    ]
    found = waits(of(records, tracker="shop/WEB"))
    assert list(found) == ["gh-shop/plans-4", "gh-4", "gh-shop/plans-5", "gh-shop/plans-6"]
    assert found["gh-shop/plans-5"] == ["gh-4", "gh-shop/plans-4", "gh-shop/plans-6"]


def test_with_no_remote_the_order_of_repositories_starts_nothing_twice():
    records = [issue(4, "One", "shop/web"), issue(4, "Two", "shop/plans")]
    stored = {each.key: each.text for each in of(records).entries}
    assert stored == {"gh-4": "One", "gh-shop/plans-4": "Two"}
    assert {each.key: each.text for each in of(records[::-1], stored=stored).entries} == stored


def test_an_issue_that_is_stored_by_its_number_is_known_by_its_title():
    stored = {"gh-4": "Theirs\n\nOld words", "gh-5": "Ours"}
    records = [issue(4, "Theirs", "a/b"), issue(5, "Other", "a/b"), issue(5, "Renamed", "shop/web")]
    listing = of(records, stored=stored, tracker="shop/web")
    assert list(waits(listing)) == ["gh-4", "gh-a/b-5", "gh-5"]
    assert warnings(listing) == ["the key gh-5 was started with another title, 'Ours'"]


def test_only_an_issue_gets_the_key_that_closes_one():
    assert entries('{"id": "gh-4", "title": "A bead"}')[0].key == "id-gh-4"
    assert entries("Number,Title\n4,A row\n")[0].key.startswith("a-row-")


def test_an_id_in_another_case_with_another_title_is_other_work():
    assert entries("Key,Summary\nGH-4,A ticket\n", stored={"gh-4": "An issue"})[0].key == "GH-4"


def test_gitlabs_issues():
    listing = of(
        [
            {"id": 901, "iid": 1, "title": "One", "description": "Words", "state": "opened"},
            {"id": 902, "iid": 2, "title": "Two", "description": None, "state": "closed"},
        ]
    )
    assert [(each.key, each.text) for each in listing.entries] == [("gl-1", "One\n\nWords")]
    assert skipped(listing) == [("Two", "closed")]


TASK_MASTER = [
    {"id": 1, "title": "Set up", "status": "done"},
    {
        "id": "2",
        "title": "Cart",
        "description": "Holds goods.",
        "details": "One table.",
        "testStrategy": "Add two.",
        "status": "in-progress",
        "priority": "high",
        "dependencies": [1],
        "subtasks": [
            {"id": 1, "title": "Model", "status": "done"},
            {"id": 2, "title": "View", "details": "Plain.", "dependencies": [4, "2.1"]},
            {"id": 3, "title": "Sound", "status": "cancelled"},
        ],
    },
    {"id": 3, "title": "Needs the model", "priority": "low", "dependencies": ["2.1", 7]},
    {"id": 4, "title": "Needs the view", "priority": "medium", "dependencies": [2.2]},
    {"id": 5, "title": "Later", "status": "deferred"},
    {"id": 6, "title": "After later", "dependencies": ["5"]},
    {"id": 7, "title": "Never", "status": "cancelled"},
    {"id": 8, "title": "Parts", "subtasks": [{"id": 1, "title": "P", "dependencies": ["4.1"]}]},
]


@pytest.mark.parametrize(
    "file", [{"meta": {"a": [1]}, "tasks": TASK_MASTER}, {"master": {"tasks": TASK_MASTER}}]
)
def test_task_master(file):
    listing = listed(json.dumps(file, indent=2))
    assert waits(listing) == {
        "tm-master-2": [],
        "tm-master-3": [],
        "tm-master-4": ["tm-master-2"],
        "tm-master-8": ["tm-master-4"],
    }
    assert [each.priority for each in listing.entries] == [1, -1, 0, None]
    assert listing.entries[0].text == (
        "Cart\n\nHolds goods.\n\nOne table.\n\nTest strategy:\nAdd two.\n\n"
        "Subtasks:\n- [x] Model\n- [ ] View\n  Plain.\n- [ ] Sound (cancelled: leave it)"
    )
    assert dict(listing.counts) == {"done": 1, "deferred": 1, "cancelled": 1, "blocked": 1}
    assert warnings(listing) == []


def test_each_tag_has_ids_of_its_own():
    two = [{"id": 1, "title": "One"}, {"id": 2, "title": "Two", "dependencies": [1]}]
    found = waits(of({"master": {"tasks": two[:1], "metadata": {}}, "v2": {"tasks": two}}))
    assert found == {"tm-master-1": [], "tm-v2-1": [], "tm-v2-2": ["tm-v2-1"]}


def test_a_cycle_is_a_mistake_unless_it_is_only_through_a_subtask():
    def needing(id):
        one, two = {"id": 1, "title": "A", "dependencies": [id]}, {"id": 2, "title": "B"}
        return json.dumps({"tasks": [one, {**two, "dependencies": [1]}]})

    assert "a cycle" in problems(needing(2))[0].message
    listing = listed(needing("2.1"))
    assert waits(listing) == {"tm-master-1": [], "tm-master-2": ["tm-master-1"]}
    assert "wait for each other" in warnings(listing)[0]


def test_a_prd():
    stories = [
        {"id": "US-1", "title": "Old", "priority": 1, "passes": True},
        {"id": "US-2", "title": "Late", "priority": 10, "passes": False},
        {"id": "US-3", "title": "Soon", "acceptanceCriteria": ["Fast", "Neat"], "priority": 2},
    ]
    listing = of({"title": "Shop", "userStories": stories, "branchName": "ralph/cart"})
    assert [(each.key, each.text, each.priority) for each in listing.entries] == [
        ("ralph/cart-US-2", "Late", -8),
        ("ralph/cart-US-3", "Soon\n\nAcceptance criteria:\n- Fast\n- Neat", 0),
    ]
    assert skipped(listing) == [("Old", "done")]


@pytest.mark.parametrize("name", ["userStories", "stories", "tasks"])
def test_a_prd_may_group_its_stories_in_epics(name):
    epics = [
        {"title": "Cart", name: [{"id": "US-1", "title": "Add"}, {"id": "US-2", "title": "Drop"}]},
        "Search, later",
        {"title": "Orders", name: [{"id": "US-3", "title": "List"}]},
    ]
    listing = of({"title": "Shop", "branchName": "shop", "epics": epics})
    assert [each.key for each in listing.entries] == ["shop-US-1", "shop-US-2", "shop-US-3"]


LINKS = [
    {"issue_id": "sh-c", "depends_on_id": other, "type": kind}
    for other, kind in (("sh-a", "blocks"), ("sh-b", "blocks"), ("sh-e", "parent-child"))
]
BEADS = [
    {"id": "sh-a", "title": "Old", "status": "closed"},
    {"id": "sh-b", "title": "B", "design": "Flat", "acceptance_criteria": "Fast", "priority": 0},
    {"id": "sh-c", "title": "C", "status": "in_progress", "priority": 3, "dependencies": LINKS},
    {"id": "sh-d", "title": "Gone", "status": "tombstone"},
    {"id": "sh-e", "title": "Epic", "status": "open", "priority": 2},
]
JSON_LINES = "".join(json.dumps(each) + "\n" for each in BEADS)


@pytest.mark.parametrize("name", ["issues.jsonl", "issues.json", "stdin"])
@pytest.mark.parametrize(
    "text",
    [
        JSON_LINES,
        "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
        JSON_LINES.replace('"status": "closed"', '"Status": "CLOSED"').replace("title", "Title"),
        json.dumps(BEADS),
        json.dumps(BEADS[:2]) + json.dumps(BEADS[2:]),
        "\n".join(json.dumps(each, indent=2) for each in BEADS),
    ],
    ids=["clean", "Windows", "case", "a list", "pages", "indented"],
)
def test_beads(text, name):
    listing = listed(text.encode(), name)
    assert waits(listing) == {"sh-b": [], "sh-c": ["sh-b"], "sh-e": []}
    assert [each.priority for each in listing.entries] == [2, -1, 0]
    assert listing.entries[0].text == "B\n\nDesign:\nFlat\n\nAcceptance criteria:\nFast"
    assert skipped(listing) == [("Old", "closed"), ("Gone", "deleted")]


@pytest.mark.parametrize("state", ["Removed", "deleted"])
def test_a_row_that_its_tracker_has_deleted_is_skipped(state):
    listing = listed(f"Title,State\nGone,{state}\nOpen,New\n".encode(), "items.csv")
    assert skipped(listing) == [("Gone", "deleted")]


CELL = 'Say "hi", twice; then\tstop\n\n- [ ] café'
BLOCKS = "Inward issue link (Blocks)"
JIRA = [
    [
        "Summary",
        "Issue key",
        "Status",
        "Priority",
        "Description",
        BLOCKS,
        BLOCKS,
        "Status Category",
    ],
    ["Old", "SH-1", "Shipped", "Low", "", "", "", "Done"],
    ["Store", "SH-2", "Resolved", "Highest", CELL, "SH-1", "", "In Progress"],
    ["Show", "SH-3", "Open", "Low", "", "SH-2", "SH-4", "To Do"],
    ["Style", "SH-4", "Open", "Medium", "", "", "", "To Do"],
]
LINEAR = [
    ["ID", "Title", "Description", "Status", "Priority", "Archived", "Parent issue"],
    ["SH-1", "Old", "", "Todo", "Low", "2026-03-01T10:00:00Z", "SH-3"],
    ["SH-2", "Store", CELL, "In Review", "Urgent", "", "SH-3"],
    ["SH-3", "Show", "", "Backlog", "Low", "", ""],
    ["SH-4", "Style", "", "Todo", "Medium", "", "SH-3"],
]


def sheet(rows, **style):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n", **style}).writerows(rows)
    return out.getvalue()


def in_capitals(rows):
    kept = ("Old", "Store", "Show", "Style", CELL)
    return [[each if each in kept else each.upper() for each in row] for row in rows]


SAVED_AS = {
    "clean": sheet,
    "a byte order mark": lambda rows: "\ufeff" + sheet(rows, quoting=csv.QUOTE_ALL),
    "semicolons": lambda rows: sheet(rows, delimiter=";"),
    "tabs": lambda rows: sheet(rows, delimiter="\t"),
    "Windows line ends": lambda rows: sheet(rows).replace("\n", "\r\n"),
    "empty rows": lambda rows: sheet(one for row in rows for one in ([], [""] * 8, row)),
    "an empty first column": lambda rows: sheet(["", *row, ""] for row in rows),
    "a title": lambda rows: sheet([["Summary", "", ""], ["Spring, 2027"], [], *rows]),
    "sep=": lambda rows: "sep=|\n" + sheet(rows, delimiter="|"),
    "capitals": lambda rows: sheet(in_capitals(rows)),
    "spaces": lambda rows: sheet([f" {each} " for each in row] for row in rows),
    "short rows": lambda rows: sheet(rows).replace(",,\n", "\n"),
    "in a fence": lambda rows: f"```csv\n{sheet(rows)}```\n",
    "two exports": lambda rows: sheet([*rows[:3], rows[0], *rows[3:]]),
}


@pytest.mark.parametrize("name", ["export.CSV", "stdin"])
@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("rows", [JIRA, LINEAR], ids=["Jira", "Linear"])
def test_an_export_reads_the_same_however_it_was_saved(rows, how, name):
    listing = listed(SAVED_AS[how](rows).encode(), name)
    assert waits(listing) == {"SH-2": [], "SH-3": ["SH-2", "SH-4"], "SH-4": []}
    found = [(each.text, each.priority) for each in listing.entries]
    assert found == [(f"Store\n\n{CELL}", 2), ("Show", -1), ("Style", 0)]
    in_the_table = [title for title, why in skipped(listing) if why != "above the header"]
    assert (in_the_table, warnings(listing)) == (["Old"], [])


@pytest.mark.parametrize("name", ["a.csv", "stdin"])
@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("Title,Type,Stage\nA,Bug,Todo\nCI,Task,Done\nB,Bug,Todo", ["A", "CI", "B"]),
        ("Title,Type,Stage\nA,Bug,Todo\nCI,Task,Done", ["A", "CI"]),
        ("Title,Type,Stage,Owner\nName,Task,Done,\nB,Bug,Todo,Ann", ["Name", "B"]),
        (",Title,Type,Stage\n0,CI,Task,Done\n1,B,Bug,Todo", ["CI", "B"]),
        ("Title\nA\nExport id, name, status\nB", ["A", "Export id, name, status", "B"]),
        ("Title,Owner\nAdd id;name;status;age,Ann\nB,Bo", ["Add id;name;status;age", "B"]),
        ('Title,Sample\nA,"Such as\nid,name,status\n1,Ann,new"\nB,', ["A", "B"]),
    ],
)
def test_a_row_that_holds_the_names_of_columns_is_not_the_header(text, titles, name):
    assert tasks(text, name) == titles


@pytest.mark.parametrize(
    "above", ["Spring, 2027", "Summary", "Name,Shop,,", "Shop,,,May", "Shop\nSpring"]
)
def test_what_is_above_the_header_is_listed_as_skipped(above):
    listing = listed(f"sep=,\n{above}\nID,Title,Status,Owner\nS-1,A,Open,Ann\n", "a.csv")
    assert [each.text for each in listing.entries] == ["A"]
    assert skipped(listing) == [(each.strip(","), "above the header") for each in above.split("\n")]


@pytest.mark.parametrize("title", ["Spring, 2027", "Summary"])
def test_a_title_may_be_above_two_columns(title):
    assert tasks(f"{title}\nTitle,Status\nA\nB,Open\n", "a.csv") == ["A", "B"]


def test_a_row_has_its_line_and_a_cell_may_be_long():
    text = sheet([["Plans"], ["Title", "Description"], ["A", "x\n" * 100_000], ["B", "'- one"]])
    first, second = entries(text.encode("utf-16"))
    assert (first.line, len(first.text), second.line) == (3, 200_002, 100_004)
    assert second.text == "B\n\n- one"


def test_jira_without_categories_goes_by_status_and_resolution():
    text = (
        "Summary,Issue key,Status,Resolution\nA,S-1,Closed,\nB,S-2,Live,Fixed\nC,S-3,New,Unresolved"
    )
    assert tasks(text) == ["C"]


def test_jiras_key_may_be_called_key():
    text = f"Issue Type,Key,Summary,Resolution,{BLOCKS}\n,S-1,A,Fixed,\n,S-2,B,,S-3\n,S-3,C,,"
    assert waits(listed(text)) == {"S-2": ["S-3"], "S-3": []}


@pytest.mark.parametrize("column", ["Title", "Task name", "Name"])
def test_a_summary_beside_a_title_is_part_of_the_text(column):
    assert tasks(f"{column},Summary\nExport,As CSV\n,Import\n") == ["Export\n\nAs CSV", "Import"]


def test_a_word_that_may_mean_done_gets_a_warning():
    listing = listed("Task,Done,Completed At\nA,WAHR,\nB,FALSE,\nC,,2026-02-01\n")
    assert warnings(listing) == ["'WAHR' under done counts as open"]
    assert skipped(listing) == [("C", "done")]


def test_a_row_of_jiras_with_no_key_gets_a_warning():
    listing = listed("Summary,Issue key\nA,S-1\nGenerated on Monday,\n")
    assert warnings(listing) == ["this row has no issue key"]


def test_words_that_are_not_known_get_a_warning():
    found = warnings(listed("Summary,Issue key,Status Category,Priority\nA,S-1,Fertig,Hoch\n"))
    assert ["Hoch" in found[0], "Fertig" in found[1]] == [True, True]


@pytest.mark.parametrize(
    "text", ["Title\nAdd a, b\n", '{"title": "Add a, b"}', 'Task,Done\n"Add a, b",FALSE\nOld,TRUE']
)
def test_only_a_title_is_required(text):
    assert tasks(text) == ["Add a, b"]


def test_rows_that_are_only_numbered_link_up_and_are_not_taken_for_another_sheets():
    one, two = entries("ID,Title,Depends on\n1.0,One,\n2,Two,#1\n", stored={"1": "A task's id"})
    assert two.after == [(one.key, 3)]
    assert entries("ID,Title\n1,Other\n")[0].key != one.key


def test_our_own_fields_mean_the_same_in_a_sheet():
    one, two = entries("Task,Key,After,Priority\nOne,a,,5\nTwo,b,a,\n")
    assert (one.priority, two.key, two.after[0]) == (5, "b", ("a", 3))


def test_other_columns_leave_our_own_their_meaning():
    one, two = entries(
        "task,key,map,priority,after,notes,status,owner\n"
        "Old,a,,,,,Done,\nOne,b,bugfix,10,a,Hi,,Ann\nTwo,c,,High,b,,,\n"
    )
    assert (one.text, one.key, one.map, one.priority) == ("One\n\nNotes:\nHi", "b", "bugfix", 10)
    assert (one.after, two.after, two.priority) == ([], [("b", 4)], 1)


def test_a_set_cell_has_a_var_on_each_line():
    [task] = entries('task,set,set\nOne,"check=a, b=c\nuntil = merged",into=\n')
    assert task.vars == {"check": "a, b=c", "until": "merged", "into": ""}


@pytest.mark.parametrize("text", ["task,priority\nA,10", "id,task,after,priority\n1,A,,10"])
def test_a_priority_is_a_rank_unless_a_column_is_only_ours(text):
    assert entries(text)[0].priority == -8


def test_beside_ids_after_names_one_of_them():
    one, two = entries("id,task,after,map\n1,One,,\n2,Two,1,bugfix\n")
    assert (two.after, two.map) == ([(one.key, 3)], "bugfix")


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("a.csv", "Work,Type,Status\nA,Bug,Open\nCI,Task,Open\n", 1, "no column is named Title"),
        ("a.csv", "task,set\nA,check\n", 2, "not name=value"),
        ("a.csv", "Titel,Text\nA,B\n", 1, "no column is named Title"),
        ("a.csv", 'ID,Title\nA-1,One\nA-2,"Two\nA-3,Three\n', 3, "quote"),
        ("a.csv", "ID,Title\nA-1,One, two\n", 2, "3 cells"),
        ("a.csv", "ID,Title\nA-1,One\nA-2,\n", 3, "no title"),
        ("a.csv", "ID,Title\nA-1,One\nA-1,Two\n", 3, "repeated (first on line 2)"),
        ("a.csv", b"\xef\xbb\xbfID,Title\nA-1,Caf\xe9\n", 2, "UTF-8"),
        ("a.jsonl", '{"title": "A"}\n{"title": "B"}\n{"title": "C', 3, "not valid JSON"),
        ("a.jsonl", '{"title": "A"}\n<<<<<<< HEAD\n{"title": "B"}', 2, "not valid JSON"),
        ("a.json", '{"tasks": [\n{"id": 1, "title": "A"},\n]}', 3, "not valid JSON"),
        ("a.json", '{"tasks": [\n{"id": 1}]}', 2, "no title"),
        ("a.jsonl", '{"title": "A"}\n{"id": "a-1", "status": "open"}', 2, "no title"),
        ("stdin", "Some words\nSummary\nMore words\n", 1, "must be a list"),
        ("a.json", '{"name": "shop", "scripts": {}}', 1, "no list of tasks"),
        ("a.json", '[{"number": "x", "title": "A"}]', 1, "whole number"),
    ],
)
def test_a_bad_file_names_its_line_and_the_cause(name, text, line, cause):
    [problem] = problems(text, name)
    assert (problem.line, cause in problem.message) == (line, True)
