"""The board in a real browser, at a desktop's width and a phone's."""

import json
import signal

from playwright.sync_api import expect

from tests.support.browser import (
    answering,
    button,
    follow,
    press,
    refresh,
    row,
    serve,
    stale_tab,
    steered,
    sticking_out,
)
from tests.support.landing import CHECK, LINES, SHIP, put
from tests.support.project import finish
from tests.support.queue import HeldQueue, counted, landed_tasks, runs

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
ASKS = """
nodes:
  work: {edges: {done: ask}}
  ask: {ask: 'Good?', edges: {approve: complete, redo: work, abandon: failed}}
"""
SAYS_WHY = ("--set", "check=if test -e broken; then seq 99; echo FAILED test_total; exit 1; fi")
CLICK_AS_THE_ROW_COMES = """({x, y, width, height}) => {
    window.clicked = new Promise((resolve) => new MutationObserver((_, observer) => {
        if (!document.querySelector("#needs-you #implementation-1")) return;
        observer.disconnect();
        const under = document.elementFromPoint(x + width / 2, y + height / 2);
        under.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
        resolve(under.id);
    }).observe(document.body, {childList: true, subtree: true}));
}"""


def choose_and_land(page, *ids, says="Landing"):
    expect(page.locator(".change:not([data-version])")).to_have_count(0)
    for id in ids:
        page.get_by_label(f"Choose {id} to land").check()
    press(page, "Land the chosen", says)


def brief_of(project, id):
    return project.run("brief", project.steps(id)[0]["dispatch_id"]).out


def restarted(project, site, *flags):
    site.process.terminate()
    finish(site.process)
    return serve(project, site.port, *flags)


def test_what_stopped_a_landing_outlasts_the_server_and_reaches_an_agent(shop, project, screen):
    conflicting = shop.task({"app.txt": LINES.replace("line 3", "mine")}, *SAYS_WHY)
    failing, good = shop.task({"broken": ""}, *SAYS_WHY), shop.task({"a": "a\n"}, *SAYS_WHY)
    shop.commit({"app.txt": LINES.replace("line 3", "theirs")})
    site = steered(project)
    site.open(screen)
    choose_and_land(screen, conflicting, failing)
    expect(row(screen, failing)).to_contain_text("the check failed")
    choose_and_land(screen, good)
    expect(screen.locator("#landed .number")).to_have_text([str(good)])

    restarted(project, site, "--steer").open(screen, "/?all")
    expect(row(screen, conflicting).locator(".attempt")).to_contain_text("the files: app.txt")
    expect(row(screen, failing).locator("summary")).to_contain_text("FAILED test_total")
    assert sticking_out(screen) == []
    press(screen, "Send to an agent", "Task 1: sent back to work", row(screen, conflicting))
    assert "- app.txt: it has conflict markers" in brief_of(project, conflicting)
    screen.goto(site.url(f"/implementations/{failing}"))
    expect(screen.locator("#attempt-output mark")).to_have_text("FAILED test_total")
    press(screen, "Send to an agent", "Task 2: sent back to work")
    assert "FAILED test_total" in brief_of(project, failing)


def test_a_reason_that_no_longer_holds_is_gone(shop, project, screen):
    first = shop.task({"a": "a\n"})
    second, third = shop.task({"b": "b\n"}, "--after", first), shop.task({"c": "c\n"})
    mine = project.write("c", "mine\n")
    steered(project).open(screen)
    choose_and_land(screen, second, third)
    expect(row(screen, second)).to_contain_text("comes after work that has not landed")
    expect(row(screen, third)).to_contain_text("is in the way: c")
    mine.unlink()
    choose_and_land(screen, first)
    expect(screen.locator("#ready-to-land .number")).to_have_count(2)
    expect(screen.locator(".attempt")).to_have_count(0)
    choose_and_land(screen, second, third)
    expect(screen.locator("#landed .number")).to_have_count(3)


def test_a_control_that_has_just_moved_does_not_act_and_abandoning_asks(project, screen):
    project.ok("subagent-start", late := project.begin(ASKS, task="Late"))
    project.stop(project.begin(ASKS, task="Early"))
    screen.set_viewport_size({**screen.viewport_size, "height": 1200})
    steered(project).open(screen)
    aim = button(row(screen, 2), "abandon")
    screen.evaluate(CLICK_AS_THE_ROW_COMES, aim.bounding_box())
    project.stop(late)
    assert screen.evaluate("clicked") == "answer-1-abandon"
    expect(screen.locator("#said")).to_contain_text("changed just as you clicked")

    asked = answering(screen, accept=False)
    aim.click()
    assert asked == ["Abandon task 2, “Early”? Its files stay."]
    assert [each["implementation_state"] for each in project.rows()] == ["active"] * 2
    answering(screen)
    press(screen, "abandon", "Task 2: answered abandon.", row(screen, 2))
    project.stop(project.begin(ONE_STEP, task="Broken"), "error")
    asked = answering(screen)
    press(screen, "Give it up", "Task 3: given up.")
    assert asked == ["Give up task 3, “Broken”? Its files stay."]


def test_only_what_approves_needs_the_current_diff(shop, project, screen):
    id = shop.task({"a": "first\n"}, map=ASKS)
    steered(project).open(screen)
    follow(screen, "1 file")
    expect(screen.locator(".lines")).to_be_in_viewport()
    follow(screen, "Board")
    expect(screen.locator(".change")).to_contain_text("· read")
    for text in ("second\n", "third\n"):
        press(screen, "redo", "Task 1: answered redo.")
        shop.work(id, {"a": text})
        refresh(screen)
    expect(row(screen, id)).to_contain_text("changed since you read it")
    press(screen, "approve", "the work of task 1 has changed since you read it")
    follow(screen, "changed since you read it")
    expect(screen.locator(".added code")).to_have_text("third")
    expect(screen.locator(".removed code")).to_have_text("first")
    follow(screen, "Board")
    press(screen, "approve", "Task 1: answered approve.")


def test_tiles_count_the_whole_ledger_whatever_is_searched(project, screen):
    backlog = project.write("../b.json", json.dumps([f"Chore {n}" for n in range(190)]))
    project.ok("start", "--backlog", backlog)
    project.sql(
        "UPDATE implementations SET state = 'cancelled', finished_at = created_at WHERE id <= 70"
    )
    project.ok("pause", 71, 72)
    project.ok("subagent-start", project.steps(73)[0]["dispatch_id"])
    project.steps(74)  # handed out, but nobody has begun it
    project.start(ONE_STEP, "--after", 73)
    site = serve(project)
    tiles = ["0 needs you", "0 failed", "0 ready to land", "1 running", "117 up next"]
    tiles += ["2 paused", "1 waiting", "70 done"]
    for path in ("/", "/?grep=Chore+18", "/?state=failed", "/?all"):
        site.open(screen, path)
        expect(screen.locator("#tiles li")).to_have_text(tiles)
    expect(screen.locator("#running .number")).to_have_text(["73"])
    assert sticking_out(screen) == []


def test_a_restart_and_an_old_address_are_said_at_the_top(project, screen):
    project.start()
    old = steered(project)
    old.open(screen)
    expect(screen.locator("#live")).to_be_visible()
    new = restarted(project, old)
    expect(screen.get_by_role("alert")).to_contain_text("can't act. Open the new address")
    expect(screen.locator("#live")).to_be_hidden()
    new.open(other := screen.context.new_page())
    expect(screen.locator("#read-only")).to_be_in_viewport()
    expect(screen.locator("#read-only")).to_contain_text("os-sdlc web --steer")
    old.open(other, "/implementations/1")
    expect(other.locator("#old-address")).to_be_in_viewport()
    expect(other.locator("h1")).to_have_text("Add CSV export")
    assert other.evaluate("localStorage.secret") == new.secret


def test_landings_that_a_stopped_server_drops_are_said_and_offered_again(shop, project, screen):
    queue = HeldQueue(shop)
    ids = [shop.task({name: "x\n"}, "--set", f"check={queue.check}") for name in "ab"]
    queue.hold_the_next_run()
    site = steered(project)
    site.open(screen)
    choose_and_land(screen, *ids)
    queue.wait_for_the_run()
    expect(screen.locator("#landing-queue-1 .pill")).to_have_text(["being checked"] * 2)
    is_ctrl_c = screen.viewport_size["width"] > 390
    site.process.send_signal(signal.SIGINT if is_ctrl_c else signal.SIGKILL)
    said = finish(site.process).out
    assert not is_ctrl_c or "Task 2: the landing was stopped before the base moved" in said
    expect(screen.get_by_role("alert")).to_contain_text("Landings that were under way stop")
    queue.let_go()

    steered(project, site.port).open(screen, "/?all")
    expect(screen.locator("#interrupted")).to_contain_text("landing of tasks 1 and 2 was stopped")
    expect(screen.locator(".change[data-version]")).to_have_count(2)
    press(screen, "Land them again", "Landing tasks 1 and 2.")
    expect(screen.locator("#done .word")).to_have_text(["landed"] * 2)
    expect(screen.locator("#interrupted")).to_have_count(0)


def test_long_names_fit(project, screen):
    long = "migrate_the_orders_table_and_its_indexes_" * 2
    nodes = {f"{long}a": {"edges": {long: f"{long}b"}}}
    nodes[f"{long}b"] = {"ask": long, "edges": {long: f"{long}a", "stop": "complete"}}
    map = json.dumps({"name": long, "nodes": nodes})
    project.write(f".os-sdlc/maps/{long}.yaml", map)
    project.ok("subagent-start", project.begin(map, task=long))
    project.stop(project.begin(map), long)
    project.stop(project.begin(map), "error")
    site = steered(project)
    for path in ("/implementations/1", "/implementations/2", "/implementations/3", "/"):
        site.open(screen, path)
        screen.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        assert sticking_out(screen) == []


def test_the_queue_form_survives_a_reload_and_speaks_of_its_fields(project, screen):
    project.start()
    steered(project).open(screen)
    screen.get_by_text("Queue a task").click()
    typed = {"The task": "Add PDF export", "Check": "pytest", "After": "99", "Priority": "3"}
    form = screen.locator("#start")
    for label, text in typed.items():
        form.get_by_label(label).fill(text)
    form.get_by_label("Map").select_option("bugfix")
    form.get_by_label("In a worktree").uncheck()
    screen.reload()
    for label, text in {**typed, "Map": "bugfix"}.items():
        expect(form.get_by_label(label)).to_have_value(text)
    expect(form.get_by_label("In a worktree")).not_to_be_checked()
    press(screen, "Queue", "“After” names")
    assert "--after" not in screen.locator("#said").inner_text()
    form.get_by_label("After").fill("1")
    press(screen, "Queue", "Queued as task 2.")
    expect(form.get_by_label("Map")).to_have_value("feature")
    expect(form.get_by_label("Priority")).to_have_value("")
    assert [project.history(2)[each] for each in ("map", "priority")] == ["bugfix", 3]

    for number in ("2", "#2", "task 2"):
        screen.get_by_role("searchbox").fill(number)
        with screen.expect_navigation():
            screen.keyboard.press("Enter")
        expect(screen.locator(".task a")).to_have_text(["Add PDF export"])


def test_a_note_is_not_cut_off_when_its_row_moves_on(project, screen):
    question = project.stop(project.begin(ASKS))["next"][0]["dispatch_id"]
    steered(project).open(screen)
    screen.get_by_label("Your note").click()
    screen.keyboard.type("Half a")
    project.ok("answer", question, "redo")
    refresh(screen)
    expect(screen.locator("#up-next")).to_contain_text("Task 1 has moved on")
    screen.keyboard.type(" thought")
    follow(screen, "Add CSV export")
    expect(screen.get_by_label("Your note")).to_have_value("Half a thought")


def test_the_chosen_land_as_one_batch_without_one_that_has_changed(shop, project, page):
    ids = [shop.task({name: "x\n"}, "--set", f"check={counted()}") for name in "abcd"]
    steered(project).open(page)
    expect(page.locator(".change[data-version]")).to_have_count(4)
    put(shop.worktree(4), {"d": "slipped in\n"})
    choose_and_land(page, *ids, says="Left out: the work of task 4 has changed")
    expect(page.locator("#landed .number")).to_have_count(3)
    assert (sorted(landed_tasks(shop)), len(runs())) == ([1, 2, 3], 1)


def test_a_red_base_is_said_once_and_one_button_takes_up_all(shop, project, screen):
    complete, at_a_node = shop.task({"a": "a\n"}), shop.task({"b": "b\n"}, map=SHIP)
    shop.commit({"broken": ""})
    shop.land(complete, gives="blocked"), shop.gate(at_a_node)
    steered(project).open(screen)
    assert screen.locator("main").inner_text().count("main is red") == 1
    shop.git("rm", "broken"), shop.git("commit", "-m", "Mend")
    expect(screen.locator(".change[data-version]")).to_have_count(2)
    press(screen, "Try them again", "Resumed task 2.\nLanding task 1.")
    expect(screen.locator("#landed .number")).to_have_text(["1"])
    assert shop.gate(at_a_node)["verdict"] == "pass"


def test_a_revert_takes_later_work_along_and_says_what_stops_it(shop, project, page):
    first = shop.task({"a": "a\n"})
    second = shop.task({"b": "b\n"}, "--after", first)
    shop.land_all("--all")
    shop.commit({"b": "changed by hand\n"})
    steered(project).open(page)
    answering(page)
    press(page, "Revert", "Reverting task 2.", row(page, second))
    expect(row(page, second)).to_contain_text("It was not reverted (conflict)")
    shop.commit({"b": "b\n"})
    asked = answering(page)
    press(page, "Revert with task 2", "Reverting tasks 1 and 2.")
    assert "with task 2, which came after it" in asked[0]
    expect(page.locator("#done .word")).to_have_text(["reverted"] * 2)
    assert not {"a", "b"} & shop.files()


def test_a_pull_request_is_a_link_with_its_state(reviews, project, page):
    reviews.opened()
    url, site = project.history()["pull_request"], serve(project)
    for path in ("/", "/implementations/1"):
        site.open(page, path)
        expect(page.get_by_role("link", name="Pull request #")).to_have_attribute("href", url)
        expect(page.locator(".pull-request .pill")).to_have_text("open")


def test_a_follow_up_is_queued_once(project, page):
    first = project.begin(f"vars: {{check: '{CHECK}'}}\n{ONE_STEP}")
    project.stop(first, content="Did it.\n```follow-ups\nDrop the <b>old</b> export\n```")
    steered(project).open(page)
    tab = stale_tab(page)
    expect(page.locator("#follow-ups")).to_contain_text("Drop the <b>old</b> export from task 1")
    press(page, "Queue it", "Queued as task 2.")
    expect(page.locator("#follow-ups")).to_have_count(0)
    press(tab, "Queue it", "it is queued already, as task 2")
    assert len(project.rows()) == 2
