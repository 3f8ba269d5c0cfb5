"""The JSON Schema for editors says what the validator says."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from os_sdlc.api.maps import load_template
from os_sdlc.hosts import BUILT_IN
from os_sdlc.mapfile import loading, nesting, nodes
from os_sdlc.mapfile.document import InvalidMap
from os_sdlc.model import MAX_MINUTES
from os_sdlc.workflow.kinds import KINDS, kind_named

SCHEMA = json.loads((nesting.BUNDLED / "map.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]


def agent(keys=""):
    return f"nodes: {{a: {{edges: {{done: complete}}, {keys}}}}}"


def top(keys):
    return f"{keys}\n{agent()}"


def node(keys, edges="pass: complete"):
    return f"nodes: {{a: {{{keys}, edges: {{{edges}}}}}}}"


GOOD = [
    agent(),
    agent("agent: tester, prompt: Test it., host: Codex, model: 5, remind: 'Yes', max_visits: '2'"),
    agent("prompt_file: m.yaml"),
    agent("prompt: , host: , deadline_minutes: , remind: "),
    *(agent(f"deadline_minutes: {each}") for each in (0.5, "'45'", "'045'", MAX_MINUTES)),
    top("version: 1\nname: 2026\ndescription: Hello\nstart: a"),
    top("vars: {check: make, jobs: 4, needed: }"),
    top("defaults: {deadline_minutes: 5, max_visits: 2, remind: true, host: claude, model: m}"),
    top("vars:\ndefaults:"),
    node("run: true", "PASS: complete, fail: a, error: failed"),
    node("ask: Well, deadline_minutes: 60", "go on: complete"),
    node("parallel: {x: , y: {run: make}, z: {prompt: Look., host: codex}}, max_visits: 2"),
    node("map: bugfix, set: {check: make}, worktree: 'No', deadline_minutes: 90"),
    *(node(each) for each in ("run: x, slot: false", "wait: x", "commit: true", "commit: 'Yes'")),
    node("wait: x, pending_exit: 8, every_seconds: '60'"),
    "nodes: {a: {edges: {done: b}}, b: {map: bugfix, each: a, edges: {pass: complete}}}",
    "nodes: {a: &a {edges: {done: b}}, b: {<<: *a, edges: {done: complete}}}",
]
BAD = [
    "",
    "[]",
    "nodes: {}",
    "nodes: [a]",
    "nodes: {a: }",
    "nodes: {a: {prompt: Hi}}",
    "nodes: {a: {edges: {done: complete}}, failed: {edges: {done: a}}}",
    *(top(each) for each in ("version: 2", "version: 0", "nmae: x", "name: [x]", "vars: [x]")),
    *(top(each) for each in ("vars: {x: {y: z}}", "defaults: {agent: x}", "defaults: 5")),
    *(agent(f"deadline_minutes: {x}") for x in (0, -1, "'0'", "soon", "true", MAX_MINUTES + 1)),
    *(agent(f"max_visits: {each}") for each in (0, 1.5, "'0'", "many")),
    *(agent(each) for each in ("promt: Hi", "host: [codex]", "remind: maybe", "remind: 1")),
    agent("prompt: Hi, prompt_file: m.yaml"),
    *(node("agent: x", edges) for edges in ("", "Error: complete", "done: complete, other: ")),
    *(node(each) for each in ("run: ", "run: ' '", "ask: ", "run: x, ask: y", "run: x, agent: y")),
    node("run: make", "done: complete"),
    node("ask: Well, host: codex"),
    *(node(f"parallel: {{{each}}}") for each in ("", "x: {ask: Well}", "x: {max_visits: 2}")),
    *(node(f"parallel: {{x: {{{each}}}}}") for each in ("edges: {pass: a}", "parallel: {y: }")),
    node("parallel: {x: {run: make, model: m}}"),
    *(node(f"map: bugfix, {each}") for each in ("each: ", "worktree: 2", "set: [x]", "agent: x")),
    *(node(each) for each in ("map: ", "each: a", "map: x, run: x", "parallel: {x: {map: x}}")),
    node("map: bugfix", "done: complete"),
    *(node(f"wait: x, pending_exit: {each}") for each in (0, 127, 256, "soon")),
    *(node(each) for each in ("wait: ", "wait: x, every_seconds: 0", "run: x, slot: 2")),
    *(node(each) for each in ("commit: ", "commit: false", "commit: Add it")),
]


@pytest.mark.parametrize("text", GOOD + BAD)
def test_the_schema_and_the_validator_agree(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    try:
        valid = bool(load_template("m.yaml"))
    except InvalidMap:
        valid = False
    assert Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text)) == valid == (text in GOOD)


def test_the_schema_allows_any_host_since_it_cant_know_the_plug_ins():
    assert Draft7Validator(SCHEMA).is_valid(yaml.safe_load(agent("host: parrot")))


@pytest.mark.parametrize("name", nesting.named_maps([]))
def test_the_bundled_maps_pass(name):
    map = yaml.safe_load(nesting.named_maps([])[name].read_text())
    assert list(Draft7Validator(SCHEMA).iter_errors(map)) == []


def test_both_know_the_same_keys():
    def keys(definition):
        return set(DEFINITIONS[definition]["properties"])

    assert set(SCHEMA["properties"]) == set(loading.MAP_KEYS)
    assert set(SCHEMA["properties"]["defaults"]["properties"]) == set(nodes.DEFAULT_KEYS)
    written = {kind.name: kind for kind in map(kind_named, KINDS) if kind.keys}
    for name, kind in written.items():
        # A new node reads as an agent's, so there an editor must offer the other kinds too.
        offered = set(written) if kind.is_default else set()
        assert keys(f"{name}_node") == {*kind.keys, *nodes.ROUTING_KEYS, *offered}
    assert keys("agent_branch") == {*kind_named("agent").keys, "run"}
    assert keys("run_branch") == set(kind_named("run").keys)


def test_both_know_the_same_limits():
    assert SCHEMA["properties"]["version"]["maximum"] == loading.VERSION
    assert SCHEMA["properties"]["nodes"]["maxProperties"] == nesting.MAX_NODES
    assert DEFINITIONS["host"]["anyOf"][0]["enum"] == [*BUILT_IN, None]


def test_the_command_prints_a_valid_schema_that_describes_every_key(project):
    assert project.run("schema").json == project.ok("schema") == SCHEMA
    Draft7Validator.check_schema(SCHEMA)
    assert all(each["description"] for each in (SCHEMA["properties"] | DEFINITIONS).values())
