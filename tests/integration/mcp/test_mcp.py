"""`os-sdlc mcp`, driven by the official SDK's client."""

import asyncio
import inspect
import json
import os

import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from os_sdlc import Client
from tests.support.programs import EXECUTABLE
from tests.support.session import denial

MAP = """
nodes:
  work: {edges: {done: check}}
  check: {run: cat; echo Noise on stdout, edges: {pass: approve}}
  approve: {ask: Keep it, edges: {keep: complete}}
"""
BY_DEFAULT = {
    *("next_step", "subagent_start", "subagent_stop", "brief", "handoff"),
    *("status", "implementation_status", "logs", "diff", "stats", "report"),
}


class Server:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        self.result = await self.client.call_tool(tool, arguments)
        reply = json.loads(self.result.content[0].text)
        assert self.result.is_error == ("error" in reply)
        return reply

    async def tools(self):
        return {each.name: each for each in (await self.client.list_tools()).tools}


def talk(conversation, *flags):
    async def connected():
        how = StdioServerParameters(command=EXECUTABLE, args=["mcp", *flags], env=dict(os.environ))
        async with McpClient(how) as client:
            await conversation(Server(client))

    asyncio.run(connected())


def test_a_client_drives_a_map_to_its_end_and_lands_it(project, each_database):
    project.write(".os-sdlc/maps/small.yaml", MAP)
    handoff = '["A handoff that looks like JSON"]'

    async def conversation(call):
        started = await call("start", task="Add CSV export", map="small", worktree=True)
        [step] = (await call("next_step", implementation_ids=[1]))["steps"]
        assert "Add CSV export" in (await call("subagent_start", dispatch_id=1))["brief"]
        project.write(f"{started['directory']}/export", "csv")
        refused = await call("subagent_stop", dispatch_id=1, verdict="dun", content=handoff)
        assert refused["error"]["code"] == "unknown_verdict"
        [step] = (await call("subagent_stop", dispatch_id=1, content=handoff))["next"]
        [step] = (await call("gate", dispatch=step["dispatch_id"]))["next"]
        await call("answer", dispatch_id=step["dispatch_id"], verdict="keep")
        assert await call("handoff", dispatch_id=1) == project.ok("handoff", 1)
        tree = (await call("diff", implementation_id=1))["tree"]
        await call("land", implementation_ids=[1], check="true", expect=tree)

    talk(conversation, "--steer")
    assert project.dispatch(1)["content"] == handoff
    assert project.git("show", "main:export") == "csv"


def test_without_steer_it_cant_start_answer_or_land(project):
    project.start("nodes: {approve: {ask: Keep it, edges: {keep: complete}}}")

    async def conversation(call):
        assert (await call.tools()).keys() == BY_DEFAULT
        for tool, arguments in [
            ("start", {"task": "More"}),
            ("answer", {"dispatch_id": 1, "verdict": "keep"}),
            ("land", {"all": True}),
        ]:
            assert (await call.client.call_tool(tool, arguments)).is_error
        refused = await call("subagent_stop", dispatch_id=1, verdict="keep", content="Fine.")
        assert refused["error"]["code"] == "wrong_kind"

    talk(conversation)
    assert [row["action"] for row in project.rows()] == ["await_human"]


def test_a_question_and_a_follow_up_go_through_the_tools(project):
    project.begin("nodes: {work: {edges: {done: complete}}}")

    async def conversation(call):
        asked = "Which currency?\n```follow-ups\n- Add tax\n```"
        await call("subagent_stop", dispatch_id=1, verdict="question", content=asked)
        report = await call("report", since="1h")
        assert [row["question"] for row in report["needs_you"]] == ["Which currency?"]
        await call("resume", implementation_ids=[1], note="Euros.")
        await call("start", follow_up=report["follow_ups"][0]["follow_up_id"])

    talk(conversation, "--steer")
    assert [(row["task"], row["action"]) for row in project.rows()] == [
        ("Add CSV export", "dispatch"),
        ("Add tax", "dispatch"),
    ]


def test_tools_are_the_clients_methods_and_take_no_file(project):
    path = project.write("m.yaml", MAP)

    async def conversation(call):
        for name, tool in (await call.tools()).items():
            taken = tool.input_schema["properties"].keys()
            assert tool.description
            assert taken <= inspect.signature(getattr(Client, name)).parameters.keys()
            assert not taken & {"file", "db", "dir", "backlog", "transcript"}
        for map in (str(path), path.name):
            assert (await call("start", task="A", map=map))["error"]["code"] == "unknown_map"
        await call("start", task="A")
        await call("start", task="B")
        assert "also works in" in call.result.content[1].text

    talk(conversation, "--steer")


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("answer", {"task": 1, "verdict": "keep"}),
        ("land", {"implementation_ids": [7, "1"]}),
        ("pause", {}),
        ("gate", {"dispatch": 1.0}),
        ("subagent_stop", {"dispatch_id": 2, "content": "Mine too."}),
    ],
)
def test_a_subagent_is_refused_its_own_task_through_a_shared_server(project, session, tool, given):
    session.launch(project.begin(), "a1")
    project.begin()
    assert denial(session.before_tool("a1", f"mcp__os-sdlc__{tool}", **given))
    assert session.before_tool("a1", f"mcp__other__{tool}", **given) is None


def test_a_fenced_agent_may_still_hand_in_through_the_server(project, session):
    session.launch(project.begin(), "a1")
    project.ok("cancel", 1)
    assert session.before_tool("a1", "mcp__os_sdlc__subagent_stop", dispatch_id=1) is None
    assert denial(session.before_tool("a1", "mcp__os_sdlc__next_step"))


@pytest.mark.parametrize(("count", "length"), [(30, 5000), (300, 10)])
def test_a_long_reply_is_cut_and_says_how_to_get_the_rest(project, count, length):
    tasks = [{"task": f"Task {number} " + "x" * length} for number in range(count)]
    project.ok("start", "--backlog", project.write("../b.json", json.dumps(tasks)), "--worktree")

    async def conversation(call):
        rows = (await call("status"))["implementations"]
        texts = [each.text for each in call.result.content]
        assert 80_000 < len("".join(texts)) <= 100_000
        assert "implementation_status" in texts[-1]
        if count == 30:
            assert (len(rows), "more characters" in rows[0]["task"]) == (count, True)
        else:
            assert f"only its first {len(rows)} items" in texts[-1]
        whole = await call("implementation_status", implementation_id=1)
        assert whole["task"] == tasks[0]["task"]

    talk(conversation)
