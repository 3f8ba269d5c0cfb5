"""Reading maps: the same result however they are saved, and messages that a newcomer can act on."""

import json
from pathlib import Path
from textwrap import dedent

import pytest

from os_sdlc.api.maps import load_template
from os_sdlc.errors import Problem
from os_sdlc.mapfile import nesting
from os_sdlc.mapfile.document import InvalidMap

CLEAN = """\
name: café
nodes:
  work:
    prompt: |
      First line.
      Second line.
    deadline_minutes: 45
    edges: {yes: complete, no: work}
"""


def read(text):
    Path("map.yaml").write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return load_template("map.yaml")


def problems(text):
    with pytest.raises(InvalidMap) as caught:
        read(text)
    return caught.value.mistakes


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("45", '"45"'),
        CLEAN.replace("45", "045"),
        CLEAN.replace("45", "45.0"),
        CLEAN.replace("yes:", "' YES ':"),
        f"---\n# A comment\n{CLEAN}\n---\n",
        CLEAN.rstrip(),
    ],
)
def test_a_map_reads_the_same_however_it_is_saved(saved):
    clean = read(CLEAN)
    assert clean.map.nodes["work"].edges == {"yes": "complete", "no": "work"}
    assert read(saved) == clean


def test_a_deadline_comes_from_the_node_else_the_defaults_else_twenty_minutes():
    nodes = """
        nodes:
          own: {deadline_minutes: 0.5, edges: {done: plain}}
          plain: {edges: {done: question}}
          question: {ask: Go on, edges: {go: both}}
          both:
            deadline_minutes: 7
            parallel: {a: {}, b: {deadline_minutes: 8}}
            edges: {pass: complete}
    """

    def deadlines(text):
        return [node.deadline_minutes for node in read(text).map.nodes.values()]

    assert deadlines(nodes) == [0.5, 20, None, 7, 7, 8]
    assert deadlines(f"defaults: {{deadline_minutes: 30}}{dedent(nodes)}") == [
        0.5,
        30,
        None,
        7,
        7,
        8,
    ]


def test_a_default_model_is_not_given_to_the_other_host():
    nodes = read("""
        defaults: {host: claude, model: opus}
        nodes: {a: {edges: {done: b}}, b: {host: codex, edges: {done: complete}}}
    """).map.nodes
    assert [(node.host, node.model) for node in nodes.values()] == [
        ("claude", "opus"),
        ("codex", None),
    ]


def test_anchors_and_merge_keys_work():
    nodes = read("""
        nodes:
          a: &common {agent: coder, max_visits: 2, edges: {done: b}}
          b: {edges: {done: complete}, <<: *common}
    """).map.nodes
    assert (nodes["b"].agent, nodes["b"].max_visits, nodes["b"].edges) == (
        "coder",
        2,
        {"done": "complete"},
    )


def test_every_problem_is_reported_at_once_with_its_line_and_a_remedy():
    found = problems("""\
        nodes:
          work:
            deadline_minute: 5
            edges: {done: reveiwer}
          reviewer:
            deadline_minutes: 0
            agent: a
            agent: b
            edges: {pass: complete}
          island: {edges: {done: complete}}
    """)
    assert [(each.line, each.remedy) for each in found] == [
        (3, "use deadline_minutes, or remove it"),
        (4, "point it at reviewer, or define 'reveiwer'"),
        (6, "write plain minutes, such as 45 or 0.5, up to 525600"),
        (8, "remove or rename one of them"),
        (10, "point an edge at it, or remove it"),
    ]


def node(body):
    return f"nodes:\n  a: {{{body}, edges: {{pass: complete}}}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no nodes"),
        ("- a", "must be a mapping"),
        ("version: 2\nanything: new", "version 2"),
        ("nodes: {a: {edges: {done: failed}}}", "no path leads"),
        ("nodes: {a: {edges: {error: complete}}}", "no edge to go on by"),
        ("nodes: {a: {edges: {done:complete}}}", "leads nowhere"),
        ("nodes: {a: {edges: {done: complete, Done: a}}}", "repeated"),
        ("nodes: {complete: {edges: {done: failed}}}", "can't be named"),
        ("nodes: {a: {run: make, edges: {done: complete}}}", "never gives the verdict 'done'"),
        (f"start: b\n{node('agent: x')}", "start is unknown"),
        (f"{node('agent: x')}\n---\nname: b", "second YAML document"),
        ("nodes:\n\ta: {}", "tab"),
        (node("ask: What now?"), "not valid YAML"),
        (node("prompt: *missing"), "alias"),
        (node("run: ! grep -q TODO x"), "YAML tag"),
        (node("run: make, ask: Why"), "does not apply"),
        (node("run: make, host: codex"), "does not apply"),
        (node("rnu: make"), "unknown key 'rnu'"),
        (node("run: "), "has no command"),
        (node("run: [make, test]"), "must be text"),
        (node("host: parrot"), "host can't be"),
        (node("remind: maybe"), "remind can't be"),
        (node("max_visits: 1.5"), "whole number"),
        *[(node(f"deadline_minutes: {bad}"), "above 0") for bad in ("-1", "45m", "nan", "525601")],
        (node("prompt_file: gone.md"), "can't read the prompt file"),
        (node("run: '${chek}'"), "not replaced"),
        (f"vars: {{a: '${{b}}', b: make}}\n{node('run: ' + repr('${a}'))}", "not replaced"),
        (node(r'prompt_file: "a\0"'), "NUL"),
        (node(r'prompt: "\UFFFFFFFF"'), "no character"),
        (node("prompt_file: /dev/null"), "is empty"),
        ("nodes: {a: {edges: {done: complete, eror: failed}}}", "would never get a failure"),
        ("nodes: {a: {edges: {'-1': complete}}}", "can't be typed"),
        (f"```yaml\n{CLEAN}```", "Markdown fence"),
        ("name: x\nnodes:\N{NO-BREAK SPACE}{}\nstart: a", "no-break space"),
        (node("parallel: {}"), "no branches"),
        (node("parallel: {b: {ask: Why}}"), "branches are agents or commands"),
        (node("parallel: {b: {edges: {pass: complete}}}"), "does not apply"),
        (node("prompt: café").encode("latin-1"), "not UTF-8"),
        ("a: " + "[" * 5000, "50 levels"),
        (
            "a0: &a0 xx\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "1 MiB",
        ),
        (
            "nodes:\n" + "".join(f"  n{n}: {{edges: {{a: complete}}}}\n" for n in range(1001)),
            "1,000 nodes",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_broken_map_names_the_cause(text, cause):
    assert any(cause in each.message for each in problems(text))


def test_a_file_over_the_limit_is_refused_by_name():
    with pytest.raises(Problem, match="limit of 1 MiB"):
        read("#" * (1 << 20) + CLEAN)


def test_only_declared_vars_are_replaced_and_only_once():
    template = read("""
        vars: {check: make, who: }
        nodes: {a: {run: '${check} ${HOME} ${who}', edges: {pass: complete}}}
    """)
    assert template.fill({"who": "${check}"}).nodes["a"].text == "make ${HOME} ${check}"
    with pytest.raises(Problem, match="--set who=VALUE"):
        template.fill({})
    with pytest.raises(Problem, match="set check"):
        template.fill({"chekc": "x"})


@pytest.mark.parametrize("name", ["feature", "bugfix"])
def test_the_bundled_maps_put_a_person_on_every_error_edge(name):
    map = load_template(nesting.find(name, [], name)).fill({})
    assert {
        map.nodes[node.edges["error"]].kind for node in map.routable_nodes if node.kind != "ask"
    } == {"ask"}


def test_a_task_keeps_its_map_and_prompts_when_the_files_go(project):
    prompt = project.write("flows/p.md", b"\xef\xbb\xbfDo it\r\nwell.\r\n")
    map = project.write(
        "flows/m.yml", "nodes: {a: {prompt_file: p.md, edges: {go: a, end: complete}}}"
    )
    project.ok("start", "Task", "--map", map)
    prompt.unlink()
    map.write_text("broken: [")
    project.stop(project.steps()[0]["dispatch_id"], "go")
    assert "\nDo it\nwell.\n" in project.call("brief", 2).out


def test_a_name_finds_the_repositorys_map_before_the_bundled_one(project):
    assert project.ok("start", "Task")["current_node"] == "plan"
    project.write(".os-sdlc/maps/feature.yml", "nodes: {ours: {edges: {done: complete}}}")
    assert project.ok("start", "Task")["current_node"] == "ours"
    assert "bugfix" in project.error("start", "Task", "--map", "bugfx")["remedy"]


def test_init_copies_a_map_for_git_to_see_and_never_overwrites_it(project):
    path = Path(project.ok("init", "--map", "bugfix")["path"])
    seen = project.git("status", "--porcelain", "-uall").splitlines()
    assert seen == ["?? .os-sdlc/config.yaml", "?? .os-sdlc/maps/bugfix.yaml"]
    assert project.ok("validate", "bugfix")["path"] == str(path)
    path.write_text("mine")
    assert project.ok("init", "--map", "bugfix")["created"] is False
    assert path.read_text() == "mine"


def test_a_broken_map_starts_nothing(project):
    project.write("m.yaml", "nodes:\n  a:\n    edges: {done: compleet}")
    result = project.run("start", "Task", "--map", "m.yaml")
    assert (result.status, result.err) == (
        1,
        "m.yaml:3: edge 'done' leads to unknown node 'compleet'\n"
        "  fix: point it at complete, or define 'compleet'\n",
    )
    assert not (project.root / ".os-sdlc").exists()


def test_a_map_written_as_json_keeps_its_emoji():
    assert (
        read(json.dumps({"nodes": {"ship 🚀": {"edges": {"done": "complete"}}}})).map.start
        == "ship 🚀"
    )
