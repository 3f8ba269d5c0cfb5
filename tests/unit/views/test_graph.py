"""graph: a map in the terminal, in Mermaid and in DOT."""

import html
import json
import re

import pytest
from rich.cells import cell_len

MAP = """
start: build
nodes:
  triage:
    ask: What now?
    edges: {redo: build}
  build:
    agent: programmer
    deadline_minutes: 0.5
    edges: {error: triage, done: review}
  review:
    max_visits: 1
    parallel:
      lint: {run: make lint, deadline_minutes: 5}
      security: {host: codex}
    edges: {pass: complete}
"""
AWKWARD = [
    'say "hi"',
    "<b>&amp;</b>",
    "back\\Nslash\\",
    "a] --> b|c",
    "`**bold**`",
    "1. direction LR",
    "end",
    "[red]審査🚀",
]


def drawn(project, format, map=MAP):
    result = project.run("graph", project.write("m.yaml", map), "--format", format)
    assert result.status == 0, result.err
    return result.out


def one_node(name):
    return json.dumps(
        {"name": name, "nodes": {name: {"edges": {name: "complete"}}}}, ensure_ascii=False
    )


def test_the_terminal_drawing_begins_at_the_start_and_shows_every_way_out(project):
    assert drawn(project, "text").splitlines()[2:-3] == [
        "● build  (start, agent programmer, deadline 0.5 min, up to 5 visits)",
        "├─ done ──────────────▶ review",
        "└╌ error ╌╌╌╌╌╌╌╌╌╌╌╌╌▶ triage",
        "",
        "● review  (parallel, one visit)",
        "║ ○ lint  (command, deadline 5 min)",
        "║     $ make lint",
        "║ ○ security  (agent on codex, deadline 20 min)",
        "├─ pass ──────────────▶ complete",
        "├╌ fail (implicit) ╌╌╌▶ failed",
        "└╌ error (implicit) ╌╌▶ failed",
        "",
        "● triage  (asks a person, no deadline, up to 5 visits)",
        "│   ? What now?",
        "├─ redo ──────────────▶ build (back)",
        "└╌ error (implicit) ╌╌▶ failed",
    ]


def test_mermaid_forks_and_joins_branches_and_marks_error_edges(project):
    lines = [line.strip() for line in drawn(project, "mermaid").splitlines()]
    assert 'n2("build<br>agent programmer<br>deadline 0.5 min")' in lines
    assert {"n3 --> n4", "n3 --> n5", "n5 --> n3_join", 'n3_join -->|"pass"| n6'} <= set(lines)
    arrows = [line for line in lines if "->" in line]
    red = [arrows[int(n)] for n in lines[-1].split()[1].split(",")]
    assert red == [arrow for arrow in arrows if "-.->" in arrow]
    assert (red[0], len(red)) == ('n2 -.->|"error"| n1', 4)


def test_dot_forks_and_joins_branches_and_marks_error_edges(project):
    out = drawn(project, "dot")
    assert 'label="lint\\ncommand\\ndeadline 5 min"' in out
    assert "subgraph cluster_n3" in out
    assert 'n3_join -> n6 [label="pass"]' in out
    assert 'n3_join -> n7 [label="error (implicit)", style=dashed' in out


def test_json_holds_the_edges_and_the_drawing_and_no_ledger_is_made(project):
    found = project.ok("graph", project.write("m.yaml", MAP), "--format", "dot")
    assert (found["start"], found["drawing"]) == ("build", drawn(project, "dot").rstrip())
    edge = {"source": "review", "verdict": "fail", "target": "failed"}
    assert {**edge, "error": True, "implicit": True} in found["edges"]
    assert not (project.root / ".os-sdlc").exists()


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_names_stay_text(project, name):
    assert f"● {name}  (" in drawn(project, "text", one_node(name))

    [label] = re.findall(r'n1\("([^"]*?)<br>', drawn(project, "mermaid", one_node(name)))
    assert html.unescape(label.replace("#", "&#")) == name
    assert not re.search(r"[<>&`*|\\\[\]]|direction |\. ", label)

    [label] = re.findall(
        r'n1 \[label="((?:[^"\\]|\\["\\])*)\\n', drawn(project, "dot", one_node(name))
    )
    assert html.unescape(re.sub(r"\\(.)", r"\1", label)) == name


@pytest.mark.parametrize("format", ["text", "mermaid", "dot"])
def test_escapes_and_line_breaks_in_a_name_cant_act(project, format):
    out = drawn(project, format, one_node("red\x1b[31m\nnext"))
    assert "\x1b" not in out
    assert "31m next" in out


def test_long_and_wide_names_fit_80_columns(project):
    for out in (project.run("graph", "feature").out, drawn(project, "text", one_node("審査" * 40))):
        assert 60 < max(map(cell_len, out.splitlines())) <= 80


def test_a_chain_of_the_most_nodes_is_drawn(project):
    nodes = {f"n{n}": {"edges": {"done": f"n{n + 1}"}} for n in range(999)}
    nodes["n999"] = {"edges": {"done": "complete"}}
    assert drawn(project, "text", json.dumps({"nodes": nodes})).count("●") == 1000


def test_a_bad_or_unknown_map_is_reported_and_not_drawn(project):
    assert project.error("graph", project.write("m.yaml", "nodes: {}"))["code"] == "invalid_map"
    assert "feature" in project.error("graph", "featur")["remedy"]
