"""Reading a backlog, in each form and however it was saved."""

import json
import re

import pytest

from os_sdlc.backlog.entries import key_from
from os_sdlc.errors import Problem
from tests.support.checkout import blocks
from tests.unit.backlog.reading import entries, listed, problems, tasks

CHECKLIST = """\
- [ ] Add CSV export
  Quote as RFC 4180 says.
  - [ ] dates
- [x] Done already
  - [x] and its part
- [ ] Fix login: it's slow
"""
TASKS = ["Add CSV export\nQuote as RFC 4180 says.\n- [ ] dates", "Fix login: it's slow"]


SAVED_AS = {
    "clean": CHECKLIST,
    "a byte order mark": "\ufeff" + CHECKLIST,
    "Windows line ends": CHECKLIST.replace("\n", "\r\n"),
    "no last line end": CHECKLIST.rstrip(),
    "stars": re.sub(r"(?m)^-", "*", CHECKLIST),
    "pluses": re.sub(r"(?m)^-", "+", CHECKLIST),
    "numbers": re.sub(r"(?m)^-", "10.", CHECKLIST).replace("\n  ", "\n    "),
    "tabs": CHECKLIST.replace("\n  ", "\n\t").replace("] Add", "]\tAdd"),
    "words between": "Some words.\n" + CHECKLIST.replace("\n- ", "\n\nMore\n\n---\n- "),
    "front matter": "---\ndescription: Spring\n# a comment\n---\n" + CHECKLIST,
    "spaces at line ends": CHECKLIST.replace("\n", "  \n"),
    "indented": re.sub(r"(?m)^", "    ", CHECKLIST),
    "out of line": CHECKLIST.replace("\n- [ ] Fix", "\n - [ ] Fix"),
    "a terminal's colours": re.sub(r"\[.\]", "\x1b[1;32m\\g<0>\x1b[m", CHECKLIST),
    "typed in haste": CHECKLIST.replace("- [ ] Fix", "-[] Fix").replace("[x]", "[X]"),
}


@pytest.mark.parametrize("name", ["tasks.md", "stdin"])
@pytest.mark.parametrize("how", SAVED_AS)
def test_a_checklist_reads_the_same_however_it_was_saved(how, name):
    assert tasks(SAVED_AS[how].encode(), name) == TASKS


def test_utf_16_reads_the_same():
    assert tasks(CHECKLIST.encode("utf-16")) == TASKS


def test_a_key_from_the_text_never_changes():
    assert key_from("Fix login: it's slow") == "fix-login-it-s-b2a85581de"
    assert key_from("Café\n- [ ] one\n- two") == key_from("Cafe\u0301 \n\n\t* [x] one\n2. two\n")
    assert key_from("导出") != key_from("导入")


@pytest.mark.parametrize("box", ["[-]", "[~]", "[/]", "[!]", "[✓]", "[ x]", "[]"])
def test_the_mark_of_a_sub_item_is_no_part_of_the_key(box):
    [task] = entries(f"- [ ] Models\n  - {box} User\n")
    assert task.key == key_from("Models\nUser")


def test_items_in_fences_and_comments_are_not_tasks():
    text = """
        ````md
        ```
        - [ ] in a fence
        ````
        <!-- - [ ] in a comment -->
        <!--
        - [ ] in a long comment
        -->
        - [ ] Mend the Makefile
          <!-- not for the agent -->
          ~~~
          all:
          \t- [ ] code
        pasted at the margin
          ~~~
        - [x](https://example.com) is a link
        - [ ] Last
    """
    makefile = "Mend the Makefile\n~~~\nall:\n\t- [ ] code\npasted at the margin\n~~~"
    assert tasks(text, "tasks.md") == [makefile, "Last"]


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] Add export <!-- not these:\n- [ ] Drop\n-->",
        "- [ ] Add <!-- not these:\n  - [ ] Drop\n--> export",
        "- [ ] Add export\n\nLater <!-- a --> <!-- not these:\n- [ ] Drop -->",
        "- [ ] Add export\n%%\n- [ ] Drop\n%%",
        "- [ ] Add export\n%%not these:\n- [ ] Drop%%",
        "- [ ] Add export %% not these:\n- [ ] Drop\n%%",
    ],
)
def test_a_comment_may_open_anywhere_and_may_be_obsidians(text):
    assert tasks(f"{text}\n- [ ] Last\n") == ["Add export", "Last"]


@pytest.mark.parametrize(
    "titles",
    [
        ["Strip `<!--` too", "Keep", "Strip `-->` too"],
        ["Allow <!-- in names", "Keep", "Last <!-- a note -->"],
        ["Print 100%%", "Keep", "Escape %% in formats"],
        ["Time this\n%%time", "Keep", "And this\n%%time"],
        ["Allow <!-- in names", "Time it with %%time"],
    ],
)
def test_a_task_may_be_about_the_marks_of_a_comment(titles):
    assert tasks("\n".join("- [ ] " + each.replace("\n", "\n  ") for each in titles)) == titles


@pytest.mark.parametrize("opening", ["```", "<!--"])
def test_what_is_never_closed_does_not_hide_tasks_in_silence(opening):
    [problem] = problems(f"- [ ] One\n{opening}\n- [ ] Two\n")
    assert (problem.line, "never closed" in problem.message) == (2, True)


@pytest.mark.parametrize(
    ("text", "line"), [("- [ ] One\n> - [ ] Two\n", 2), ("- One\n- Two\n- Fix bug #12\n", 3)]
)
def test_words_that_are_passed_over_get_a_warning(text, line):
    assert [each.line for each in listed(text).mistakes.warnings] == [line]


def test_values_are_text_and_a_checklist_may_be_part_of_one():
    first, second, third = entries(
        """
        - no
        - &usual
          task: |
            Do both:
            - [ ] one
          key: 1.10
          priority: -2
          set: {check: 045}
        - <<: *usual
          key: last
          after: 1.10
        """
    )
    assert (first.text, second.text) == ("no", "Do both:\n- [ ] one")
    assert (second.key, second.priority, second.vars) == ("1.10", -2, {"check": "045"})
    assert (third.text, third.key, third.after) == (second.text, "last", [("1.10", 12)])


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"ensure_ascii": False}])
def test_issues_are_read_as_gh_prints_them(style):
    body = 'Steps 🎉\r\n- [ ] say "hi" \\ \x7f\x85\u2028 end'
    issues = [
        {"number": 12, "title": "Crash", "body": body, "labels": [{"name": "bug"}], "map": 1},
        {"number": 7, "title": "No body", "body": None},
    ]
    found = [(each.key, each.text) for each in entries(json.dumps(issues, **style).encode())]
    assert found == [("gh-12", "Crash\n\n" + body.replace("\r", "")), ("gh-7", "No body")]


def test_every_problem_comes_at_once_with_its_line():
    found = problems(
        """\
        - task: One
          key: "12"
          priority: high
        - task: Two
          key: two
          afer: one
          after:
            - tow
        - Fix: the login
        - task: ""
        - {task: Again, key: two}
        - Same
        - Same
        """
    )
    assert [each.line for each in found] == [2, 3, 6, 8, 9, 10, 11, 13]
    assert [found[2].remedy, found[3].remedy] == ["use after, or remove it", "use 'two'"]


def test_a_problem_in_json_has_its_line_too():
    text = json.dumps([{"task": "One"}, {"task": "Two", "priority": 1.5}], indent=2)
    assert [each.line for each in problems(text)] == [7]


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("", 1, "write each task"),
        ("tasks:\n  - One\n", 1, "with no key above"),
        ("```yaml\n- One\n```\n", 1, "fence"),
        ("- task: One\n\tkey: one\n", 2, "tab"),
        ("- One\n- 'Two\n- Three\n", 2, "quote"),
        ("- One\n- \x01\n", 2, "remove it"),
        ("- One\n---\n- Two\n", 3, "---"),
        (b"- One\n- Caf\xe9\n", 2, "UTF-8"),
        ("[" * 100, 1, "flatten"),
        (f"- &a {'x' * 100_000}\n- [{'*a, ' * 1000}]\n", 2, "aliases"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_where_and_why(text, line, remedy):
    [problem] = problems(text)
    assert (problem.line, remedy in problem.remedy) == (line, True)


def test_each_cycle_is_named():
    links = {"a": "b", "b": "c", "c": "a", "behind": "a", "alone": "alone"}
    text = "".join(f"- {{task: T, key: {key}, after: {links[key]}}}\n" for key in links)
    named = [(each.line, each.message.partition(": ")[2]) for each in problems(text)]
    assert named == [(1, "a -> b -> c -> a"), (5, "alone -> alone")]


def test_a_cycle_through_every_task_is_named_briefly():
    ring = [{"task": "T", "key": f"k{n}", "after": f"k{(n + 1) % 10_000}"} for n in range(10_000)]
    [problem] = problems(json.dumps(ring))
    assert problem.message.endswith("k17 -> (9,981 more) -> k9999 -> k0")


@pytest.mark.parametrize("form", ["- [ ] Task {}\n", "- Task {}\n"])
def test_the_limit_is_ten_thousand_tasks(form):
    text = "".join(map(form.format, range(10_000)))
    assert len(entries(text)) == 10_000
    with pytest.raises(Problem, match="over the limit of 10,000 tasks"):
        entries(text + form.format("more") + "- 'this is never read")


def test_the_manuals_examples_read_as_it_says():
    examples = [each for form in ("markdown", "yaml") for each in blocks("docs/backlog.md", form)]
    assert [len(tasks(each)) for each in examples] == [3, 1, 3]
