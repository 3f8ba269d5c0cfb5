"""The morning's review in a real browser: reading, sending back, answering and landing."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, answering, button, follow, press, serve, steered
from tests.support.commands import held
from tests.support.concerns import CI
from tests.support.landing import SHIP, put
from tests.support.programs import eventually, pid_in

REVIEWED = """
vars: {check: test ! -e broken}
nodes:
  work: {edges: {done: check, unsure: ask}}
  check: {run: "${check}", edges: {pass: review}}
  review: {agent: reviewer, edges: {pass: complete}}
  ask: {ask: Comma or semicolon, edges: {comma: work, stop: failed}}
"""
AGENT = """
brief=$(cat); id=$OS_SDLC_IMPLEMENTATION; printf %s "$brief" > "$HOME/brief-$id-$OS_SDLC_NODE"
case $OS_SDLC_NODE:$id:$brief in
review:*) printf 'Nothing wrong in %s.\\nverdict: pass' $id; exit ;;
work:12:*'old export'*) ;;
work:12:*) printf 'Which one?\\nverdict: unsure'; exit ;;
esac
case $brief in *'Name it better'*) name=better ;; *) name=f ;; esac
printf 'def %s():\\n    return "%s"\\n' $name $id > m$id.py
printf 'Did it.\\nverdict: done'
"""
ONE_STEP = "vars: {check: 'true'}\nnodes: {work: {edges: {done: complete}}}"


def finished(project, files, *flags):
    """A complete task that wrote these files. Return its worktree."""
    id = project.start(ONE_STEP, "--worktree", *flags)
    for name, content in files.items():
        project.write(f".os-sdlc/worktrees/{id}/{name}", content)
    project.stop(project.steps(id)[0]["dispatch_id"])
    return project.root / f".os-sdlc/worktrees/{id}"


def test_twelve_tasks_are_reviewed_and_landed_without_a_shell(project, page, each_database):
    tasks = [{"task": f"Task {id}", "key": f"t{id}"} for id in range(1, 13)]
    tasks[0]["after"] = "t2"  # so the board's order is not one that they can land in
    backlog, map = project.write("../b.json", json.dumps(tasks)), project.write("../m", REVIEWED)
    project.ok("start", "--backlog", backlog, "--map", map, "--worktree")
    assert project.call("run", "--jobs", 4, "--agent-command", AGENT).status == 3
    site = steered(project)
    site.open(page)
    assert "secret" not in page.url
    expect(page.locator("section h2")).to_have_text(["Needs you 1", "Ready to land 11"])

    for id in range(1, 12):
        follow(page, "Next to land" if id > 1 else "Task 1", exact=id == 1)
        expect(page.locator("#outcome")).to_have_text("It is ready to land")
        expect(page.locator(".file summary b")).to_have_text([f"m{id}.py"])
        expect(page.locator(".review")).to_contain_text(f"Nothing wrong in {id}.")
        expect(page.locator(".check .pill")).to_have_text("complete: pass")
    page.locator(".lines").focus()  # by keyboard alone
    expect(page.locator(".lines .k")).to_have_text(["def", "return"])
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Name it better.")
    page.reload()
    expect(page.locator(".line-remark")).to_have_value("Name it better.")
    button(page, "Send back").click()
    expect(page.locator("#outcome")).to_have_text("It is at work")
    expect(page.locator(".line-remark")).to_have_count(0)

    page.goto(site.url())
    page.locator("#needs-you textarea").fill("As in the old export.")
    button(page, "comma").click()
    expect(page.locator("#no-runner")).to_contain_text("2 tasks can go on")
    expect(page.locator(".change", has_text="1 file")).to_have_count(10)
    button(page, "Choose all").click()
    button(page, "Land the chosen").click()
    expect(page.locator("#landed .row .number")).to_have_count(10, timeout=90_000)

    project.spawn("run", "--watch", "--agent-command", AGENT)
    expect(page.locator("#ready-to-land .change")).to_have_count(2)
    expect(page.locator("#runner")).to_contain_text("A runner is at work")
    home = project.root.parent / "home"
    assert "m11.py:1\n> def f():\nName it better." in (home / "brief-11-work").read_text()
    assert "As in the old export." in (home / "brief-12-work").read_text()
    follow(page, "changed since you read it")
    expect(page.locator(".lines")).to_contain_text("def better")
    button(page, "Land on main").click()
    expect(page.locator("#outcome")).to_have_text("It has landed")
    assert len(list(project.root.glob("m*.py"))) == 11


def test_what_changed_since_it_was_shown_does_not_land(project, page):
    worktree = finished(project, {"a.txt": "shown\n"})
    steered(project).open(page, "/implementations/1")
    (worktree / "a.txt").write_text("slipped in\n")
    expect(page.locator("#changed")).to_be_visible()
    expect(page.locator(".lines")).to_contain_text("shown")
    button(page, "Land on main").click()
    expect(page.locator("#said")).to_contain_text("task 1 has changed since you read it")
    assert not (project.root / "a.txt").exists()
    button(page, "Show what changed").click()
    expect(page.locator(".lines")).to_contain_text("slipped in")
    button(page, "Land on main").click()
    expect(page.locator("#outcome")).to_have_text("It has landed")


def test_a_landing_shows_its_progress_and_survives_a_closed_tab(project, page):
    check = f"echo Checking now; cd {project.root}; {held('../check')}"
    finished(project, {"a.txt": "a\n"}, "--set", f"check={check}")
    steered(project).open(page, "/implementations/1")
    button(page, "Land on main").dblclick()
    pid_in(project.root.parent / "check.pid")
    expect(page.locator("#attempt-output pre")).to_have_text("Checking now")
    page.close()
    project.write("../check.go", "")
    eventually(lambda: project.history()["landed_commit"])
    assert project.sql("SELECT count(*) FROM gates") == [(1,)]


def test_a_running_task_is_steered_and_typed_text_survives(project, page):
    site = steered(project)
    site.open(page)
    page.get_by_label("The task").fill("Add CSV export")
    page.get_by_label("Check").fill("pytest")
    button(page, "Queue").dblclick()
    follow(page, "Add CSV export")
    page.get_by_label("Your note").fill("Use the csv module.")
    project.steps()
    expect(button(page, "Extend plan")).to_be_visible()  # so the page has been refreshed
    page.reload()
    button(page, "Tell").dblclick()
    expect(page.locator("#log")).to_contain_text("Use the csv module.")
    expect(page.get_by_label("Your note")).to_have_value("")
    button(page, "Extend plan").dblclick()
    expect(page.locator("#dispatch-1")).to_contain_text("deadline in 49m")
    button(page, "Pause").click()
    button(page, "Unpause").click()
    expect(button(page, "Pause")).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel the task").click()
    expect(page.locator("#outcome")).to_have_text("It was cancelled")
    button(page, "Resume").click()
    expect(page.locator("#outcome")).to_have_text("It is at plan")
    kinds = [each["kind"] for each in project.history()["events"]]
    assert [kinds.count(each) for each in ("told", "extended", "paused", "resumed")] == [1] * 4
    assert (len(project.rows()), "pytest" in project.ok("brief", 1)["brief"]) == (1, True)


def test_a_failed_task_leads_with_its_cause_and_a_late_handoff_is_accepted(project, page):
    project.expire(project.begin(ONE_STEP))
    project.stop(1)
    steered(project).open(page, "/implementations/1")
    expect(page.locator("#outcome")).to_have_text("It failed at work: deadline exceeded")
    button(page, "Accept the late handoff of dispatch 1").click()
    expect(page.locator("#outcome")).to_have_text("It is complete")


def test_a_stale_or_repeated_request_acts_once_or_not_at_all(project):
    project.stop(project.begin(ONE_STEP), "error")
    site = steered(project)
    stamp = re.search(r'name="stamp" value="([^"]+)"', site.get().text)[1]
    assert site.act("resume", {"task": 1, "stamp": stamp}).status == 200
    project.stop(project.steps()[0]["dispatch_id"], "error")
    stale = site.act("resume", {"task": 1, "stamp": stamp})
    assert (stale.status, "out_of_date" in stale.text) == (409, True)
    form = {"text": "More", "map": "feature", "once": "a"}
    assert site.act("start", form).text == site.act("start", form).text
    assert [row["implementation_state"] for row in project.rows()] == ["active", "failed"]
    assert site.act("extend", {"dispatch": "x"}).status == 409


def test_nothing_changes_without_the_secret_from_elsewhere_or_by_a_get(project, page):
    project.start()
    site, read_only, form = steered(project), serve(project), {"task": 1}
    for headers, status in [
        ({"X-Os-Sdlc-Secret": None}, 403),
        ({"X-Os-Sdlc-Secret": "gu\xe9ss"}, 403),
        ({"Origin": None}, 403),
        ({"Origin": read_only.url("")}, 403),
        ({"Host": "example.test", "Origin": "http://example.test"}, 400),
    ]:
        assert site.act("cancel", form, **headers).status == status
    assert site.get("/actions/cancel", **{"X-Os-Sdlc-Secret": site.secret}).status == 405
    assert read_only.act("cancel", form).status == 404

    read_only.open(page, "/implementations/1")
    expect(page.locator("#read-only")).to_contain_text("Read-only")
    assert page.get_by_role("button").count() == 0
    page.goto(read_only.url("/alive"))  # another origin, with no policy of ours to stop its script
    page.route("**/alive", lambda route: route.fulfill(body="<p>", content_type="text/html"))
    page.reload()
    send = """([url, secret]) => fetch(url, {method: "POST", body: '{"task": 1}',
        headers: {"X-Os-Sdlc-Secret": secret, "Content-Type": "application/json"}})
        .then(() => "sent", () => "refused")"""
    assert page.evaluate(send, [site.url("/actions/cancel"), site.secret]) == "refused"
    assert project.history()["implementation_state"] == "active"
    assert page.context.cookies() == []
    written = [each.read_bytes() for each in project.root.parent.rglob("*") if each.is_file()]
    assert not any(site.secret.encode() in each for each in written)


@pytest.mark.parametrize("suffix", [".py", ".html", ""])
def test_markup_in_a_diff_a_file_name_a_log_or_a_note_stays_text(project, page, suffix):
    finished(project, {f"{MARKUP}{suffix}": f"</code>{MARKUP}\x1b[31m\n"})
    project.ok("resume", 1, "--at", "work", "--note", MARKUP)
    project.run("run", "--agent-command", 'cat; printf "\\nverdict: done"')
    steered(project).open(page, "/implementations/1")
    with page.expect_response(re.compile("colours")):
        page.locator(".lines").scroll_into_view_if_needed()
    expect(page.locator("#log")).to_contain_text(MARKUP)
    expect(page.locator(".file summary b")).to_have_text(f"{MARKUP}{suffix}")
    expect(page.locator(".added code")).to_have_text(f"</code>{MARKUP}␛[31m")
    assert page.locator("main img").count() == 0


def test_large_and_binary_files_are_folded_and_odd_ones_are_named(project, page):
    project.write("kind", "a file\n"), project.write("old name", "same\n" * 9), project.commit()
    lines = "".join(f"x = {number}\n" for number in range(3000))
    odd = b"diff --git a/x b/x\n@@ -1 +1 @@\r\x0c\xff"
    worktree = finished(project, {"big.py": lines, "logo.png": b"\0\1", "new\nline": odd})
    (worktree / "kind").unlink(), (worktree / "kind").symlink_to("big.py")
    (worktree / "old name").rename(worktree / "renamed")
    serve(project).open(page, "/implementations/1")
    names = ["big.py", "kind", "logo.png", "new␊line", "renamed"]
    expect(page.locator(".file summary b")).to_have_text(names)
    expect(page.locator(".file:not([open]) summary b")).to_have_text(["big.py", "logo.png"])
    expect(page.locator(".file").last).to_contain_text("renamed from old name")
    expect(page.locator(".file").nth(3).locator(".added")).to_have_count(2)
    page.locator(".file summary").first.click()
    expect(page.locator(".file").first.locator(".mi").last).to_have_text("2999")


def test_a_diff_that_comes_after_an_error_page_is_shown_before_it_counts(project, page):
    worktree = finished(project, {"a.txt": "seen"})
    steered(project).open(page)
    follow(page, "Add CSV export")
    expect(page.locator(".lines")).to_contain_text("seen")
    (worktree / "a.txt").write_text("written later")
    page.evaluate("document.getElementById('change').remove()")  # as an error page lacks it
    expect(page.locator(".lines")).to_contain_text("written later")


def test_an_answer_on_the_board_minds_what_was_read_and_remarked(project, page):
    map = "nodes: {work: {edges: {done: ask}}, ask: {ask: Good, edges: {approve: complete}}}"
    project.start(map, "--worktree")
    file = project.write(".os-sdlc/worktrees/1/a.txt", "seen")
    project.stop(project.steps()[0]["dispatch_id"])
    steered(project).open(page)
    follow(page, "Add CSV export")
    page.locator(".lines").focus()
    for key in ("ArrowDown", "Enter", "!"):
        page.keyboard.press(key)
    file.write_text("unseen")
    follow(page, "Board")
    press(page, "approve", says="task 1 has changed since you read it")
    file.write_text("seen")
    with page.expect_event("dialog") as doubt:
        page.once("dialog", lambda dialog: dialog.dismiss())
        button(page, "approve").click()
    assert "no agent of task 1 will read your remarks" in doubt.value.message
    assert project.dispatch(2)["verdict"] is None


def test_a_note_follows_its_task_and_an_old_landing_does_not(project, page):
    project.start(ONE_STEP, "--worktree", "--set", "check=test ! -e a.txt")
    project.write(".os-sdlc/worktrees/1/a.txt", "a")
    project.steps()
    steered(project).open(page)
    follow(page, "Add CSV export")
    page.get_by_placeholder("A note for its agents").fill("Half a thought")
    project.stop(1)
    expect(page.get_by_placeholder("Or say what is to change")).to_have_value("Half a thought")
    answering(page)
    button(page, "Land on main").click()
    expect(page.locator(".attempt")).to_contain_text("check failed")
    project.ok("resume", 1, "--at", "work")
    project.stop(project.steps()[0]["dispatch_id"])
    expect(page.locator(".attempt")).to_have_count(0)


def test_a_held_task_is_approved_beside_its_concerns(shop, page):
    complete, at_a_node = shop.task(CI), shop.task({"<i>a.orig": "left\n"}, map=SHIP)
    shop.land(complete, gives="blocked")
    shop.gate(at_a_node)
    site = steered(shop.project)
    site.open(page)
    board = page.url
    expect(page.locator("[data-lands]")).to_have_count(0)

    page.goto(f"{board}implementations/{complete}")
    expect(button(page, "Land on main")).to_have_count(0)
    page.locator("#concerns").get_by_role("button", name="Approve and land on main").click()
    eventually(lambda: set(CI) <= shop.files())

    page.goto(f"{board}implementations/{at_a_node}")
    page.locator("#concerns").get_by_role("link", name="<i>a.orig").click()
    expect(page.locator(".file summary")).to_be_focused()
    expect(page.locator(".file .concerns")).to_have_text("stray")
    button(page, "Approve and land").click()
    expect(page.locator("#concerns")).not_to_contain_text("needs you")
    assert shop.gate(at_a_node)["verdict"] == "pass"
    dispatches = shop.project.history(at_a_node)["dispatches"]
    assert "cancelled" not in [each["reason"] for each in dispatches]


def test_a_held_task_that_was_mended_lands_at_the_first_press(shop, page):
    shop.land(id := shop.task({"a": "", "a.orig": "left\n"}), gives="blocked")
    put(shop.worktree(id), {"a.orig": None})
    steered(shop.project).open(page, f"/implementations/{id}")
    button(page, "Approve and land on main").click()
    expect(page.locator("#outcome")).to_have_text("It has landed")


def test_a_held_task_that_was_abandoned_asks_for_no_approval(shop, page):
    id = shop.task(CI, map=SHIP.replace("redo: work", "abandon: failed"))
    shop.gate(id)
    shop.project.ok("answer", "--task", id, "abandon")
    site = steered(shop.project)
    site.open(page)
    expect(page.get_by_role("link", name="Add CSV export")).to_be_attached()
    expect(page.get_by_role("link", name="Read it, to approve")).to_have_count(0)
    page.goto(site.url(f"/implementations/{id}"))
    expect(button(page, "Resume")).to_be_visible()
    expect(button(page, "Approve and land")).to_have_count(0)


def test_a_note_that_was_typed_on_a_tasks_page_goes_along_from_the_board(project, page):
    project.stop(project.begin(ONE_STEP), "error")
    steered(project).open(page, "/implementations/1")
    page.get_by_label("Your note").fill("Use the csv module.")
    follow(page, "Board")
    press(page, "Resume", says="Task 1: resumed")
    assert "Use the csv module." in project.ok("brief", project.steps()[0]["dispatch_id"])["brief"]
    follow(page, "Add CSV export")
    expect(page.get_by_label("Your note")).to_have_value("")


def test_an_answer_with_a_note_shows_only_what_changes_after_it(shop, page):
    id = shop.task(CI, map=SHIP)
    shop.gate(id)
    steered(shop.project).open(page, f"/implementations/{id}")
    for files in ({"a": "a reply\n"}, {}):
        page.get_by_label("Your note").fill("Once more.")
        press(page, "redo", says="answered redo")
        shop.work(id, files)
        shop.gate(id)
        page.reload()
        expect(button(page, "redo")).to_be_visible()
    expect(page.locator("#change")).to_contain_text("Nothing has changed since you last read it")
