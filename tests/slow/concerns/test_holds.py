"""Who may lift a hold, and what an approval covers."""

import pytest

from tests.support.concerns import CI, REVIEWED, found, held
from tests.support.families import listing
from tests.support.landing import LINES, SHIP, WORK, put
from tests.support.session import denial

[WORKFLOW] = CI
MORE_CI = {WORKFLOW: "on: never\n"}


def tree_of(shop, id):
    return shop.project.ok("diff", id)["tree"]


def held_at_its_node(shop, files=CI, map=SHIP):
    id = shop.task(files, map=map)
    assert shop.gate(id)["cause"] == "held"
    return id


def commands_for(project, id):
    return next(each for each in project.rows() if each["implementation_id"] == id)["commands"]


def test_a_held_task_holds_up_only_its_dependents(shop, each_database):
    first = shop.task(CI)
    shop.task({"a": "a\n"}, "--after", first)
    shop.task({"b": "b\n"})
    ends = [(each["result"], each["cause"]) for each in shop.land_all("--all")]
    assert ends == [("blocked", "held"), ("blocked", None), ("landed", None)]
    diff, approve = commands_for(shop.project, first)
    assert shop.project.paste(diff).out.startswith("Concern")
    assert shop.project.paste(approve).status == 0
    assert WORKFLOW in shop.files()
    [concern] = shop.project.history(first)["concerns"]
    assert (concern["kind"], concern["held"]) == ("protected", False)
    assert [each["source"] for each in shop.events(first, "approved")] == ["person"]


def test_the_command_for_a_held_dependent_lands_its_predecessor_too(shop):
    second = shop.task(CI, "--after", shop.task({"a": "a\n"}))
    held(shop, second)
    assert shop.project.paste(commands_for(shop.project, second)[-1]).status == 0
    assert {"a", WORKFLOW} <= shop.files()


def test_expect_approves_nothing(shop):
    id = shop.task(CI)
    assert held(shop, id, "--expect", tree_of(shop, id)) == {"protected": [WORKFLOW]}


def test_an_approval_is_of_one_tree(shop):
    id = shop.task(CI)
    shown = tree_of(shop, id)
    put(shop.worktree(id), {"more": "unseen\n"})
    held(shop, id, "--approve", shown)
    put(shop.worktree(id), {WORKFLOW: None})
    assert "changed" in shop.blocked(id, "--approve", shown)


@pytest.mark.parametrize("how", [("answer", "--task", 1, "again"), ("resume", 1)])
def test_a_person_approves_by_sending_it_to_the_node_again(shop, how):
    id = held_at_its_node(shop)
    shop.project.ok(*how)
    assert shop.gate(id)["verdict"] == "pass"


def test_status_has_the_command_where_no_question_follows(shop):
    id = held_at_its_node(
        shop, map=SHIP.replace("error: triage", "error: failed").partition("  triage")[0]
    )
    assert [shop.project.paste(each).status for each in commands_for(shop.project, id)] == [0, 0]
    assert shop.gate(id)["verdict"] == "pass"


def test_an_answer_that_sends_it_back_approves_nothing(shop):
    id = held_at_its_node(shop)
    shop.project.ok("answer", "--task", id, "redo")
    shop.work(id, {})
    assert shop.gate(id)["cause"] == "held"


@pytest.mark.parametrize("was_held_earlier", [False, True])
def test_a_resume_after_an_interruption_approves_nothing(shop, was_held_earlier):
    id, project = shop.task(CI, map=SHIP), shop.project
    if was_held_earlier:
        shop.gate(id)
        project.ok("answer", "--task", id, "redo")
        shop.work(id, {})
    project.steps(id)
    project.ok("cancel", id)
    project.ok("resume", id)
    assert shop.gate(id)["cause"] == "held"


def test_an_approval_lapses_when_its_files_change_and_not_when_others_do(shop):
    id, project = held_at_its_node(shop, CI | {"broken": ""}), shop.project
    put(shop.worktree(id), MORE_CI)
    project.ok("answer", "--task", id, "again")
    assert shop.gate(id)["cause"] == "held"
    project.ok("answer", "--task", id, "again")
    assert shop.gate(id)["verdict"] == "fail"
    shop.work(id, {"broken": None})
    assert shop.gate(id)["verdict"] == "pass"


def test_an_approval_does_not_cover_a_concern_that_came_later(shop):
    id = held_at_its_node(shop)
    put(shop.worktree(id), {"app.txt.orig": "left\n"})
    shop.project.ok("answer", "--task", id, "again")
    assert shop.gate(id)["detail"].endswith(": stray")


def as_an_agent(project, script):
    project.start(WORK)
    agent = f"cat > /dev/null; {{ {script}; }} > ~/said 2>&1; echo Did it.; echo verdict: done"
    project.run("run", 3, "--agent-command", agent)


def as_a_step(project, script):
    run = f"set +e; {{ {script}; }} > ~/said 2>&1; true"
    project.start(f"nodes: {{step: {{run: '{run}', edges: {{pass: complete}}}}}}")
    project.run("run", 3, "--agent-command", "true")


def as_a_landings_check(shop, script):
    check = f"set +e; {{ {script}; }} > ~/said 2>&1; true"
    shop.land(shop.task({"a": "a\n"}), "--check", check)


@pytest.mark.parametrize("who", ["agent", "step", "check"])
def test_nobody_but_a_person_approves_or_sets_work_going(shop, who, tmp_path):
    project = shop.project
    complete, asking = shop.task(CI), held_at_its_node(shop, {".husky/pre-push": "\n"})
    tries = [
        f"os-sdlc land {complete} --approve {tree_of(shop, complete)}",
        f"os-sdlc answer --task {asking} again",
        f"os-sdlc resume {asking}",
        f"os-sdlc start More --dir {project.root}",
        "os-sdlc unpause 4",
    ]
    script = "; ".join(tries)
    {"agent": as_an_agent, "step": as_a_step, "check": as_a_landings_check}[who](
        shop if who == "check" else project, script
    )
    assert (tmp_path / "home/said").read_text().count("that needs a person") == 4
    assert not {WORKFLOW, ".husky/pre-push"} & shop.files()
    assert project.history(asking)["concerns"][0]["held"]
    assert project.history(4)["paused"]
    assert project.ok("unpause", 4)["changed"]


@pytest.mark.parametrize("acting", [as_an_agent, as_a_step])
def test_nobody_but_a_person_replaces_a_check_or_resumes_what_no_person_started(
    shop, acting, tmp_path
):
    project = shop.project
    complete, failed = shop.task({"broken": ""}), project.start(SHIP)
    project.ok("cancel", failed)
    tries = [
        f"os-sdlc land {complete} --check true",
        f"os-sdlc revert {complete} --check true",
        f"os-sdlc resume {failed} --map ship --set check=true",
        f"os-sdlc start More --dir {project.root}; os-sdlc cancel 4; os-sdlc resume 4",
    ]
    acting(project, "; ".join(tries))
    assert (tmp_path / "home/said").read_text().count("that needs a person") == 4
    assert "broken" not in shop.files()
    assert {project.history(id)["implementation_state"] for id in (failed, 4)} == {"cancelled"}


def test_a_subagent_cannot_replace_a_check_through_its_orchestrators_server(shop, session):
    id = shop.task({"broken": ""})
    session.launch(shop.project.begin(), "a1")
    for tool, given in (("land", {"check": "true"}), ("resume", {"vars": {"check": "true"}})):
        reply = session.before_tool("a1", f"mcp__os-sdlc__{tool}", implementation_ids=[id], **given)
        assert "needs a person" in denial(reply)


def test_a_subagent_cannot_approve_through_its_orchestrators_server(shop, session):
    complete, asking = shop.task(CI), held_at_its_node(shop)
    session.launch(shop.project.begin(), "a1")
    calls = {
        "land": {"implementation_ids": [complete], "approve": tree_of(shop, complete)},
        "answer": {"task": asking, "verdict": "again"},
        "resume": {"implementation_ids": [asking]},
        "start": {"task": "More"},
    }
    for tool, given in calls.items():
        assert "needs a person" in denial(
            session.before_tool("a1", f"mcp__os-sdlc__{tool}", **given)
        )
        assert session.before_tool(None, f"mcp__os-sdlc__{tool}", **given) is None


@pytest.mark.parametrize("as_backlog", [False, True])
def test_a_task_started_from_a_worktree_gets_its_base_and_comes_after_it(
    shop, monkeypatch, as_backlog
):
    project = shop.project
    first = project.start(SHIP)
    monkeypatch.chdir(shop.worktree(first))
    what = ("--backlog", project.write("../more.md", "- [ ] More\n")) if as_backlog else ("More",)
    project.ok("start", *what, "--map", "ship")
    assert (project.history(2)["base"], project.history(2)["waits_for"]) == ("main", [first])


def test_the_settings_choose_what_is_held(shop):
    shop.project.configure("landing: {hold: [Dependencies, flaky], protect: [./db/]}")
    assert found(shop.land(shop.task(CI | {"db/a.sql": ""}))) == {
        "protected": [WORKFLOW, "db/a.sql"]
    }
    assert held(shop, shop.task({"uv.lock": "a\n"})) == {"dependencies": ["uv.lock"]}
    assert "protected" in held(shop, shop.task({".codex/config.toml": "\n"}))
    flaky, check = shop.task({"a": "a\n"}), ("--check", "! mkdir ~/flaked")
    assert held(shop, flaky, *check) == {"flaky": []}
    shop.land(flaky, *check, "--approve", tree_of(shop, flaky))


def test_an_empty_list_holds_nothing_and_a_misspelt_kind_is_a_mistake(shop):
    id = shop.task(CI)
    shop.project.configure("landing: {hold: [secrets]}")
    assert "write secret" in shop.project.run("start", "More").err
    shop.project.configure("landing: {hold: []}")
    shop.land(id)


def test_a_revert_has_no_concerns_and_work_taken_up_again_is_held_again(shop):
    id = shop.task(CI)
    shop.land(id, "--approve", tree_of(shop, id))
    assert shop.project.ok("revert", id)["implementations"][0]["result"] == "reverted"
    shop.project.ok("resume", id, "--at", "work")
    shop.work(id, {})
    held(shop, id)


KEY = "k7Qp2Lw9Zx4Vb8Nm3Rt6"


@pytest.fixture
def _with_a_secret(shop):
    shop.commit({".worktreeinclude": ".env\n", "README": "http://localhost:8000/api\n"})
    put(shop.root, {".env": f"KEY={KEY}\nURL=http://localhost:8000/api\n"})


@pytest.mark.usefixtures("_with_a_secret")
def test_a_secret_is_held_and_never_printed(shop):
    id = shop.task({"a.py": f"key = '{KEY}'\n", "b.py": "url = 'http://localhost:8000/api'\n"})
    assert held(shop, id) == {"secret": ["a.py"]}
    for command in (("land", id), ("diff", id), ("status",), ("implementation-status", id)):
        for flags in ((), ("--json",)):
            assert KEY not in "".join(shop.project.run(*command, *flags)[1:])
    assert "key = '[a value from .env]'" in shop.project.run("diff", id).out


@pytest.mark.usefixtures("_with_a_secret")
def test_a_secret_stays_one_when_git_no_longer_ignores_its_file(shop):
    shop.land(shop.task({".gitignore": "*.log\n"}))
    assert held(shop, shop.task({"a.py": KEY})) == {"secret": ["a.py"]}


@pytest.mark.usefixtures("_with_a_secret")
def test_a_secret_is_held_though_a_predecessor_had_it_first(shop):
    first = shop.task({"a.py": KEY})
    second = shop.task({"b.py": KEY}, "--after", first)
    assert KEY not in shop.project.run("diff", second).out
    put(shop.worktree(first), {"a.py": "clean\n"})
    shop.land(first)
    assert held(shop, second) == {"secret": ["b.py"]}


@pytest.mark.usefixtures("_with_a_secret")
def test_a_secret_in_the_message_or_in_a_draft_that_would_land_is_held(shop):
    id = shop.task({"a.py": KEY})
    shop.git("add", "a.py", cwd=shop.worktree(id))
    shop.git("commit", "-qm", "A draft", cwd=shop.worktree(id))
    put(shop.worktree(id), {"a.py": "clean\n"})
    assert held(shop, id, "--message", f"Use {KEY}") == {"secret": []}
    shop.project.configure("landing: {history: merge}")
    assert held(shop, id) == {"secret": []}
    shop.project.configure("landing: {history: squash}")
    assert found(shop.land(id)) == {}


def review(shop, id, files, verdict="pass"):
    [step] = shop.project.steps(id)
    put(shop.worktree(id), files)
    shop.project.stop(step["dispatch_id"], verdict)


def checked(shop, files):
    id = shop.task(files, map=REVIEWED)
    assert shop.gate(id)["verdict"] == "pass"
    return id


@pytest.mark.parametrize("edit", [{"a": "theirs\n"}, {"a": None}, {"notes.txt": "theirs\n"}])
def test_what_a_reviewer_edits_is_held_until_another_review_has_seen_it(shop, edit):
    id = checked(shop, {"a": "a\n", "b": "b\n"})
    review(shop, id, edit)
    assert shop.gate(id)["cause"] == "held"
    assert found(shop.project.history(id)) == {"unreviewed": list(edit)}
    shop.project.ok("answer", "--task", id, "review")
    review(shop, id, {})
    assert shop.gate(id)["verdict"] == "pass"


def test_committed_work_that_a_reviewer_takes_back_is_held_until_it_is_restored(shop):
    id = shop.task({"a": "a\n", "b": "b\n"}, map=REVIEWED)
    shop.git("add", "--all", cwd=shop.worktree(id))
    shop.git("commit", "-qm", "A draft", cwd=shop.worktree(id))
    assert shop.gate(id)["verdict"] == "pass"
    review(shop, id, {"a": None})
    assert shop.gate(id)["cause"] == "held"
    assert found(shop.project.history(id)) == {"unreviewed": ["a"]}
    put(shop.worktree(id), {"a": "a\n"})
    shop.project.ok("answer", "--task", id, "land")
    assert shop.gate(id)["verdict"] == "pass"
    assert found(shop.project.history(id)) == {}


def test_what_a_reviewer_commits_is_held(shop):
    id = checked(shop, {"a": "a\n"})
    [step] = shop.project.steps(id)
    put(shop.worktree(id), {"theirs": "new\n"})
    shop.git("add", "--all", cwd=shop.worktree(id))
    shop.git("commit", "-qm", "All of it", cwd=shop.worktree(id))
    shop.project.stop(step["dispatch_id"], "pass")
    shop.gate(id)
    assert found(shop.project.history(id)) == {"unreviewed": ["theirs"]}


def test_a_reviewers_new_file_is_a_by_product_and_a_persons_later_edit_is_work(shop, each_database):
    id = checked(shop, {"a": "a\n"})
    review(shop, id, {"probe.py": "print()\n", "a": "a\n"})
    put(shop.worktree(id), {"a": "mine\n", "mine": "too\n"})
    assert shop.gate(id)["verdict"] == "pass"
    assert {"a", "mine", "probe.py"} & shop.files() == {"a", "mine"}


def test_a_reviewers_file_is_work_once_it_is_written_again_even_alike(shop):
    id = checked(shop, {"a": "a\n"})
    review(shop, id, {"probe.py": "print()\n", "notes.md": "Fine.\n"})
    assert [each["path"] for each in shop.project.ok("diff", id)["files"]] == ["a"]
    put(shop.worktree(id), {"probe.py": "print()\n"})
    assert shop.gate(id)["verdict"] == "pass"
    assert {"a", "notes.md", "probe.py"} & shop.files() == {"a", "probe.py"}


def test_an_agent_beside_a_reviewer_keeps_its_work(shop):
    both = "{review: {agent: reviewer}, docs: {agent: programmer}}"
    map = (
        f"vars: {{check: 'true'}}\nnodes: {{both: {{parallel: {both}, edges: {{pass: complete}}}}}}"
    )
    id = shop.project.start(map, "--worktree")
    steps = shop.project.steps(id)
    put(shop.worktree(id), {"docs.md": "new\n"})
    for step in steps:
        shop.project.stop(step["dispatch_id"], "pass")
    assert found(shop.land(id)) == {}
    assert "docs.md" in shop.files()


def parent_of_a_child_that_wrote(shop, files):
    project, check = shop.project, "for each in tests/*; do sh $each; done"
    shop.commit({"tests/a.sh": "true\n"})
    project.write("../child.yaml", SHIP)
    map = f"""
        vars: {{check: '{check}'}}
        nodes:
          plan: {{edges: {{done: build}}}}
          build:
            map: child.yaml
            each: plan
            worktree: true
            set: {{check: '${{check}}'}}
            edges: {{pass: complete}}
    """
    parent = project.start(map, "--worktree")
    project.stop(project.steps(parent)[0]["dispatch_id"], content=listing("One"))
    project.steps()
    shop.work(2, files)
    assert shop.gate(2)["verdict"] == "pass"
    project.steps()
    return parent


def test_a_childs_concern_goes_once_its_parent_has_removed_the_file(shop):
    shop.commit({"tests/b.sh": "test ! -e broken || test -e tests/skip\n"})
    parent = parent_of_a_child_that_wrote(shop, {"tests/skip": "", "broken": "", "a": ""})
    assert "tests_changed" in held(shop, parent)
    put(shop.worktree(parent), {"tests/skip": None, "broken": None})
    shop.land(parent)


def test_childrens_concerns_are_held_once_when_their_parent_lands(shop):
    parent = parent_of_a_child_that_wrote(shop, CI | {"tests/a.sh": "# loosened\n", "broken": ""})
    assert "protected" in held(shop, parent)
    shop.land(parent, "--approve", tree_of(shop, parent))


@pytest.mark.parametrize("history", ["squash", "merge"])
def test_an_edit_is_held_if_the_base_has_since_moved_its_file_to_a_protected_path(shop, history):
    shop.project.configure_mine(f"landing: {{protect: [migrations/], history: {history}}}")
    shop.commit({"db/1.sql": LINES})
    id = shop.task({"db/1.sql": f"{LINES}drop table\n"})
    shop.commit({"db/1.sql": None, "migrations/1.sql": LINES})
    assert held(shop, id) == {"protected": ["migrations/1.sql"]}
    shop.land(id, "--approve", tree_of(shop, id))
    assert shop.git("show", "main:migrations/1.sql").endswith("drop table")


def test_a_merge_does_not_bring_the_rejected_work_of_a_predecessor(shop):
    shop.keep_history("merge")
    first = shop.task({"a": "", **CI})
    second = shop.task({"b": ""}, "--after", first)
    shop.git("rm", "-q", WORKFLOW, cwd=shop.worktree(first))
    shop.git("commit", "-q", "--amend", "--no-edit", cwd=shop.worktree(first))
    assert [each["result"] for each in shop.land_all(first, second)] == ["landed", "landed"]
    assert shop.files() & {"a", "b", WORKFLOW} == {"a", "b"}


def test_nor_does_it_in_a_file_that_both_have_changed(shop):
    shop.keep_history("merge")
    first = shop.task({"app.txt": f"rejected\n{LINES}"})
    second = shop.task({"app.txt": f"rejected\n{LINES}the second's\n"}, "--after", first)
    shop.git("reset", "-q", "--hard", "main", cwd=shop.worktree(first))
    put(shop.worktree(first), {"a": ""})
    shop.land_all(first, second)
    assert (shop.root / "app.txt").read_text() == f"{LINES}the second's\n"


def test_a_merge_does_not_bring_the_base_of_a_predecessor(shop):
    shop.keep_history("merge")
    shop.git("branch", "release")
    shop.commit(CI)
    shop.land(first := shop.task({"a": ""}))
    second = shop.task({"b": ""}, "--after", first, "--base", "release")
    assert shop.land_all(second)[0]["result"] == "landed"
    assert shop.files("release") & {"b", WORKFLOW} == {"b"}


LANDS_TWICE = """
nodes:
  work: {edges: {done: land}}
  land: {land: 'true', edges: {pass: more}}
  more: {edges: {done: again}}
  again: {land: '! test -e broken', edges: {pass: complete, fail: more}}
"""


def with_the_base_after_a_landing(shop):
    """Its second landing has failed, so its worktree has what a person committed meanwhile."""
    shop.gate(id := shop.task({"a": ""}, map=LANDS_TWICE))
    shop.commit(CI)
    shop.work(id, {"broken": ""})
    assert shop.gate(id)["verdict"] == "fail"
    return id


def test_a_second_landing_is_held_for_undoing_the_base_and_its_diff_shows_that(shop):
    shop.work(id := with_the_base_after_a_landing(shop), {"broken": None, WORKFLOW: None})
    assert shop.gate(id)["cause"] == "held"
    assert [each["path"] for each in shop.project.ok("diff", id)["files"]] == [WORKFLOW]


def test_a_second_landing_is_not_held_for_what_the_base_brought(shop):
    id = with_the_base_after_a_landing(shop)
    shop.commit(MORE_CI)
    shop.work(id, {"broken": None, "b": ""})
    assert shop.gate(id)["verdict"] == "pass"


@pytest.mark.parametrize("by", ["prepare", "hook"])
def test_a_protected_file_that_joins_the_commit_is_held_and_shown(shop, by):
    shop.commit({"wanted": "one\n", "app.lock": "one\n"})
    prepare = "cp wanted app.lock" if by == "prepare" else "'true'"
    shop.project.configure_mine(f"{{prepare: {prepare}, landing: {{protect: [app.lock]}}}}")
    if by == "hook":
        shop.hook("pre-commit", "cp wanted app.lock; git add app.lock")
    other, id = shop.task({"a": ""}), shop.task({"wanted": "two\n"})
    landed, stopped = shop.land_all(other, id)
    assert (landed["result"], found(stopped)) == ("landed", {"protected": ["app.lock"]})
    assert "+two" in shop.project.run("diff", id).out.partition("b/app.lock")[2]
    shop.land(id, "--approve", tree_of(shop, id))
    assert shop.git("show", "main:app.lock") == "two"
