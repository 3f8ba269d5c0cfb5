"""A task's page in a real browser, at a desktop's width and a phone's."""

import json
import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.support.browser import (
    answering,
    button,
    follow,
    press,
    refresh,
    remark,
    row,
    serve,
    stale_tab,
    steered,
    sticking_out,
)
from tests.support.concerns import CI
from tests.support.landing import LINES, SHIP, put
from tests.support.programs import eventually

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
ROUNDS = """
nodes:
  work: {max_visits: 9, edges: {done: check}}
  check: {run: seq 300, max_visits: 9, edges: {pass: review}}
  review: {agent: reviewer, max_visits: 9, edges: {pass: complete, fail: work}}
"""
LONG = "".join(f"total_{number} = {number}\n" for number in range(60))
IS_SHOWN_IN_ITS_BOX = """(mark) => {
    const [box, line] = [mark.closest(".text"), mark].map((each) => each.getBoundingClientRect());
    return line.bottom > box.top && line.bottom <= box.bottom;
}"""


def due(project, id=1):
    return project.steps(id)[0]["dispatch_id"]


def test_after_a_send_back_it_opens_on_what_changed_with_the_remarks(shop, project, screen):
    id = shop.task({"sums.py": LONG, "other.py": "x = 1\n"})
    steered(project).open(screen, "/implementations/1")
    remark(screen, "total_30 =", "Name it better.")
    remark(screen, "x = 1", "Is this needed?")
    press(screen, "Send back", "Task 1: sent back to work.")
    shop.commit({"app.txt": LINES + "from the base\n"})
    for words in (("add", "."), ("commit", "-m", "Draft"), ("merge", "--no-edit", "main")):
        shop.git(*words, cwd=shop.worktree(id))
    shop.work(id, {"sums.py": LONG.replace("total_30 =", "subtotal =")})

    button(screen, "Show what changed").click()
    for _ in ("at once", "after a reload"):
        expect(screen.locator(".file summary b")).to_have_text(["sums.py"])
        expect(screen.locator(".added code")).to_have_text(["subtotal = 30"])
        expect(screen.locator(".added + .sent-remark")).to_have_text("You wrote: Name it better.")
        expect(screen.locator("#remarks-elsewhere")).to_contain_text("“x = 1”: Is this needed?")
        assert sticking_out(screen) == []
        screen.reload()
    button(screen, "The whole change").click()
    expect(screen.locator(".added")).to_have_count(61)
    expect(screen.locator(".added + .sent-remark")).to_have_text("You wrote: Is this needed?")

    screen.get_by_label("Your note").fill("Think again.")
    press(screen, "Send back", "sent back")
    shop.work(id, {})
    screen.reload()
    expect(screen.locator("#versions")).to_have_text("Nothing has changed since you last read it.")
    press(screen, "Land on main", "Landing task 1.")
    expect(screen.locator("#outcome")).to_have_text("It has landed")


def test_earlier_rounds_the_selection_and_the_place_stay(project, screen):
    def play(findings):
        project.stop(due(project))
        project.ok("gate", "--dispatch", due(project))
        project.stop(due(project), "fail", findings)

    project.start(ROUNDS)
    play("".join(f"Finding {number}.\n" for number in range(99)))
    steered(project).open(screen, "/implementations/1")
    text = screen.locator("#found-3 .text")
    text.evaluate("""box => {
        box.scrollIntoView({block: "center"});
        box.scrollTop = 200;
        const words = box.querySelector("pre").firstChild;
        getSelection().setBaseAndExtent(words, 0, words, 9);
    }""")
    look = "box => [box.scrollTop, `${getSelection()}`, Math.round(box.getBoundingClientRect().y)]"
    before = text.evaluate(look)
    assert before[:2] == [200, "Finding 0"]
    play("Still wrong.")
    project.ok("subagent-start", due(project))
    refresh(screen)
    expect(screen.locator(".review")).to_contain_text(["Finding 98.", "round 2"])
    assert text.evaluate(look) == before

    [(known,)] = project.sql("SELECT version_num FROM alembic_version")
    for version, alerts in (("9999", [re.compile("This page is out of date")]), (known, [])):
        with closing(sqlite3.connect(project.root / ".os-sdlc/ledger.db")) as ledger, ledger:
            ledger.execute("UPDATE alembic_version SET version_num = ?", [version])
        refresh(screen)
        expect(screen.get_by_role("alert")).to_have_text(alerts)
        assert text.evaluate(look) == before


def test_typing_goes_on_while_the_task_moves_on_to_its_landing(shop, project, screen):
    project.start(SHIP)
    steered(project).open(screen, "/implementations/1")
    note = screen.get_by_label("Your note")
    note.click()
    moves = (
        lambda: shop.work(1, {"a": "a\n"}),
        lambda: project.ok("cancel", 1),
        lambda: project.ok("resume", 1),
        lambda: shop.gate(1),
    )
    for word, move in zip(("One ", "two ", "three ", "four "), moves, strict=True):
        screen.keyboard.type(word)
        move()
        refresh(screen)
    expect(screen.locator("#outcome")).to_have_text("It has landed")
    screen.keyboard.type("five.")
    screen.reload()
    expect(note).to_be_visible()
    expect(note).to_have_value("One two three four five.")


def test_a_second_tab_acts_once_or_is_refused(shop, project, screen):
    first = project.begin("vars: {check: 'true'}\n" + ROUNDS, "--worktree")
    steered(project).open(screen, "/implementations/1")
    tab = stale_tab(screen)
    for each, says in ((screen, "for its next agent"), (tab, "task 1 has this note already")):
        each.get_by_label("Your note").fill("Use the csv module.")
        press(each, "Tell", says)
    tab.get_by_label("Your note").fill("")
    press(screen, "Extend work", "Task 1: work has 30 more minutes.")
    press(tab, "Extend work", "Nothing was done: the deadline of task 1 has changed")
    press(screen, "Pause", "Paused task 1.")
    press(tab, "Pause", "Nothing was done: task 1 is paused already")
    press(screen, "Unpause", "Unpaused task 1.")
    put(shop.worktree(1), {"a": "a\n"})
    project.stop(first)
    project.ok("gate", "--dispatch", due(project))
    project.stop(due(project), "pass")
    press(tab, "Pause", "Nothing was done: task 1 has ended")

    screen.reload()
    tab = stale_tab(screen)
    press(screen, "Land on main", "Landing task 1.")
    press(tab, "Land on main", "Nothing was done: task 1")
    expect(screen.locator("#outcome")).to_have_text("It has landed")
    kinds = [each["kind"] for each in project.history()["events"]]
    assert [kinds.count(each) for each in ("told", "extended", "paused", "landed")] == [1] * 4


def test_what_no_agent_will_read_is_said_to_be_so_and_is_kept(shop, project, screen):
    map = "nodes: {work: {edges: {done: ask}}, ask: {ask: Good, edges: {approve: complete}}}"
    project.ok("subagent-start", first := project.begin(map, "--worktree"))
    put(shop.worktree(1), {"a.py": "x = 1\n"})
    steered(project).open(screen, "/implementations/1")
    remark(screen, "x = 1", "Why one?")
    note = screen.get_by_label("Your note")
    note.fill("Hurry.")
    press(screen, "Tell", "No agent is due to read your note and remarks")
    project.stop(first)
    asked = answering(screen)
    press(screen, "approve", "No agent is due to read your note and remarks")
    assert asked == [
        "After approve, no agent of task 1 will read your note and remarks. Go on anyway?"
    ]
    screen.reload()
    expect(screen.locator(".unread-note")).to_contain_text("No agent has read your note: Hurry.")
    expect(note).to_have_value("Hurry.")
    expect(screen.locator(".line-remark")).to_have_value("Why one?")


def test_a_failed_task_is_resumed_at_the_node_that_is_chosen(project, screen):
    project.stop(project.begin(ROUNDS))
    project.ok("gate", "--dispatch", due(project))
    project.stop(due(project), "error")
    steered(project).open(screen, "/implementations/1")
    expect(screen.locator("[name=at] option")).to_have_text(["work", "check", "review"])
    expect(screen.locator("[name=at]")).to_have_value("review")
    screen.locator("[name=at]").select_option("work")
    screen.get_by_label("Your note").fill("Begin again.")
    press(screen, "Resume", "Task 1: resumed at work.")
    assert "Begin again." in project.run("brief", due(project)).out


def test_whitespace_can_be_seen_and_modes_and_latin_1_read_plainly(shop, project, screen):
    before = {"Makefile": "test:\n\tpytest\n", "run.sh": "true\n", "menu.txt": b"caf\xe9\n"}
    shop.commit({**before, "a.py": "x = 1\ny = 2\nz = 3\n"})
    after = {"Makefile": "test:\n    pytest\n", "menu.txt": b"caf\xe9 cr\xe8me\n"}
    id = shop.task({**after, "a.py": "x = 1  \ny = 2\r\nz =\u00a03\u200b\n"})
    (shop.worktree(id) / "run.sh").chmod(0o755)
    serve(project).open(screen, "/implementations/1")
    file = {name: screen.locator(f".file[data-path='{name}']") for name in (*before, "a.py")}
    expect(file["Makefile"].locator(".nf")).to_have_text("test")  # so its colours have come
    sign = "tab => getComputedStyle(tab, '::before').content"
    assert file["Makefile"].locator(".removed .tab").evaluate(sign) == '"→"'
    expect(file["Makefile"].locator(".added .tab")).to_have_count(0)
    file["a.py"].scroll_into_view_if_needed()
    expect(file["a.py"].locator(".mi").first).to_be_visible()
    assert file["a.py"].locator(".added .blank").all_text_contents() == ["  ", "\u00a0"]
    expect(file["a.py"].locator(".added")).to_contain_text(["x = 1", "2␍", "3<U+200B>"])
    expect(file["run.sh"].locator("summary")).to_have_text("run.sh made executable")
    expect(file["menu.txt"].locator(".latin-1 code")).to_have_text(["café", "café crème"])


def test_output_last_words_and_a_link_each_open_at_the_failure(project, screen):
    script = "seq 300; echo FAIL''ED test_total; seq 300; exit 1"
    nodes = {"check": {"run": script, "edges": {"pass": "complete", "fail": "work"}}}
    nodes["work"] = {"edges": {"done": "complete"}}
    project.start(json.dumps({"nodes": nodes}))
    project.run("run", "--agent-command", "seq 9000; echo The disk is full.; exit 3")
    serve(project).open(screen)
    follow(screen, "Dispatch 2 (work) failed")
    expect(screen.locator("#log")).to_contain_text("The disk is full.")
    expect(screen.locator("#dispatch-2 h3")).to_be_in_viewport()
    for text, words in (("#found-1", "FAILED test_total"), ("#late-2-1", "The disk is full.")):
        expect(screen.locator(f"{text} mark")).to_have_text(words)
        assert screen.locator(f"{text} mark").evaluate(IS_SHOWN_IN_ITS_BOX)


def test_an_approval_covers_no_concern_that_was_not_shown(shop, project, page):
    id = shop.task(CI)
    shop.land(id, gives="blocked")
    put(shop.worktree(id), {"a.orig": "left\n"})
    steered(project).open(page, "/implementations/1")
    press(page, "Approve and land on main", "Landing task 1.")
    expect(page.locator(".concern")).to_contain_text(["protected", "stray"])
    assert "a.orig" not in shop.files()
    press(page, "Approve and land on main", "Landing task 1.")
    eventually(lambda: "a.orig" in shop.files())


def test_a_task_with_concerns_is_held_only_once_it_comes_to_land(shop, project, page):
    map = """
        vars: {check: 'true'}
        nodes:
          work: {edges: {done: check, error: ask}}
          check: {verify: '${check}', edges: {pass: ask}}
          ask: {ask: 'Good?', max_visits: 5, edges: {approve: land, redo: work}}
          land: {land: '${check}', edges: {pass: complete, error: ask}}
    """
    project.stop(project.begin(map), "question", "Which CI?")
    steered(project).open(page, "/implementations/1")
    page.get_by_placeholder("Your answer").fill("GitHub's.")
    press(page, "Answer", "Task 1: answered redo.")
    assert "GitHub's." in project.run("brief", due(project)).out
    shop.work(1, CI), shop.gate(1)
    expect(page.locator(".file .concerns")).to_have_text("protected")
    press(page, "approve", "Task 1: answered approve.")
    assert shop.gate(1)["cause"] == "held"
    press(page, "Approve and land", "Task 1: answered approve.")
    assert shop.gate(1)["verdict"] == "pass"


def test_a_held_task_is_approved_for_its_pull_request(reviews, project, github, page):
    assert reviews.follow(reviews.task(CI))["cause"] == "held"
    steered(project).open(page, "/implementations/1")
    press(page, "Approve and push", "Task 1: answered again.")
    reviews.follow(looks=1)
    assert reviews.files(github.pulls[0]) == list(CI)


NIGHT = """
vars: {check: test ! -e broken}
nodes:
  work: {max_visits: 5, edges: {done: review}}
  review: {agent: reviewer, max_visits: 5, edges: {pass: complete}}
"""
AGENT = r"""
brief=$(cat)
case $OS_SDLC_NODE:$OS_SDLC_IMPLEMENTATION:$brief in
review:*) printf 'Nothing wrong.\nverdict: pass'; exit ;;
work:1:*) mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml ;;
work:2:*Semicolons*) echo 'separator = ";"' > export.py ;;
work:2:*) printf 'Commas or semicolons?\nverdict: question'; exit ;;
work:3:*'Name it better'*) sed -i s/t_30/subtotal/ totals.py ;;
work:3:*) seq 60 | sed 's/.*/t_& = &/' > totals.py ;;
*) echo 'on sale' > banner.txt ;;
esac
printf 'Did it.\nverdict: done'
"""


def test_a_whole_morning_needs_no_shell(shop, project, screen):
    for task in ("Add CI", "Add an export", "Add totals", "Add a banner"):
        project.start(NIGHT, "--worktree", task=task)
    assert project.call("run", "--jobs", 2, "--agent-command", AGENT).status == 3
    shop.land(1, gives="blocked"), shop.land(4)
    project.spawn("run", "--watch", "--agent-command", AGENT)
    steered(project).open(screen)
    expect(screen.locator("#report")).to_contain_text("2 need you, 1 ready to land, 1 landed")
    expect(row(screen, 4)).to_contain_text("passed review")
    assert sticking_out(screen) == []

    follow(screen, "Read it, to approve")
    expect(screen.locator(".file .concerns")).to_have_text("protected")
    press(screen, "Approve and land on main", "Landing task 1.")

    follow(screen, "Board")
    expect(row(screen, 2).locator(".question")).to_have_text("Commas or semicolons?")
    press(screen, "Answer", "Write your answer")
    screen.get_by_placeholder("Your answer").fill("Semicolons.")
    press(screen, "Answer", "Task 2: answered.")

    follow(screen, "Add totals")
    expect(screen.locator(".review")).to_contain_text("Nothing wrong.")
    remark(screen, "t_30 =", "Name it better.")
    press(screen, "Send back", "Task 3: sent back to work.")
    follow(screen, "Board")
    follow(screen, "changed since you read it")
    expect(screen.locator(".added code")).to_have_text(["subtotal = 30"])
    expect(screen.locator(".added + .sent-remark")).to_contain_text("Name it better.")
    press(screen, "Land on main", "Landing task 3.")

    follow(screen, "Board")
    expect(row(screen, 2).locator(".change")).to_contain_text("1 file")
    screen.get_by_label("Choose 2 to land").check()
    press(screen, "Land the chosen", "Landing task 2.")
    answering(screen)
    press(screen, "Revert", "Reverting task 4.", row(screen, 4))
    expect(screen.locator("#report")).to_contain_text(": 3 landed, 1 reverted.")
    assert {*CI, "export.py", "totals.py", "banner.txt"} - shop.files() == {"banner.txt"}
    assert "subtotal" in (shop.root / "totals.py").read_text()
