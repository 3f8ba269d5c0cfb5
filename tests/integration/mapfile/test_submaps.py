"""Loading a map that holds others."""

import json
import os

import pytest

from os_sdlc.api.maps import load_template
from os_sdlc.mapfile import loading

LEAF = """
vars: {check: make, goal: }
nodes:
  work: {prompt: 'Reach ${goal}.', edges: {done: test}}
  test: {run: '${check}', edges: {pass: complete}}
"""
PLAIN = "nodes: {work: {edges: {done: complete}}}"


def using(*maps, keys="", top=""):
    """The node that uses the first map begins on line 3, and `keys` are on line 5."""
    ends = [*(f"n{n}" for n in range(1, len(maps))), "complete"]
    return f"{top or '# A map'}\nnodes:\n" + "".join(
        f"  n{n}:\n    map: {map}\n    {keys}\n    edges: {{pass: {end}}}\n"
        for n, (map, end) in enumerate(zip(maps, ends, strict=True))
    )


def problems(project, map="top.yaml"):
    found = project.error("validate", map)["problems"]
    return [f"{it['file']}:{it['line']}: {it['message']}; {it['remedy']}" for it in found]


def test_a_path_is_from_the_map_that_names_it_and_a_name_is_looked_up(project):
    project.write("flows/top.yaml", using("parts/middle.yaml"))
    project.write("flows/parts/middle.yaml", using("../leaf.yaml", "bugfix", "feature"))
    project.write("flows/leaf.yaml", PLAIN)
    own = project.write(".os-sdlc/maps/bugfix.yaml", PLAIN)
    assert project.ok("validate", "flows/top.yaml")["submaps"] == {"n0": "flows/parts/middle.yaml"}
    out = project.run("validate", "flows/parts/middle.yaml").out
    assert out.splitlines()[1:3] == [
        "  n0 follows flows/parts/../leaf.yaml",
        f"  n1 follows {own}",
    ]
    assert out.endswith("os_sdlc/maps/feature.yaml\n")


@pytest.mark.parametrize(
    ("map", "keys", "line", "words"),
    [
        ("featur", "", 4, "there is no map 'featur'; give a map's path, or use feature"),
        ("leaf", "", 4, "write leaf.yaml"),
        ("gone/leaf.yaml", "", 4, "can't read the map gone/leaf.yaml"),
        ("x" * 300, "", 4, "there is no map"),
        ("${flow}", "", 4, "a var can't choose the map"),
        ("./top.yaml", "", 4, "inside itself: top > top"),
        ("leaf.yaml", "", 3, "needs a value for goal; give it one in 'n0': `set: {goal: VALUE}`"),
        ("leaf.yaml", "set: {gaol: x}", 5, "the map 'leaf' has no var 'gaol'; set goal"),
        ("leaf.yaml", "set: {goal: ' '}", 5, "the var 'goal' is set to nothing"),
        ("leaf.yaml", "set: {goal: x, check: '${tset}'}", 5, "leaf.yaml:4: 'test' runs ${tset}"),
        ("leaf.yaml", "set: {goal: x, check: '${tset}'}", 5, "write ${test}, or declare"),
        ("leaf.yaml", "set: {goal: x, check: '${check}'}", 5, "declare check under this map's"),
        ("bugfix", "each: n0", 5, "no node that can hand off a list"),
        ("bugfix", "worktree: true", 5, "can complete without landing"),
        ("ship", "", 4, "add `worktree: true`"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_mistake_in_the_node_is_reported_at_its_line(project, map, keys, line, words):
    project.write("leaf.yaml", LEAF)
    project.write("top.yaml", using(map, keys=keys, top="vars: {test: pytest}"))
    [problem] = problems(project)
    assert problem.startswith(f"top.yaml:{line}: ")
    assert words in problem


def test_a_list_must_come_from_an_earlier_node(project):
    nodes = "a: {map: bugfix, each: b, edges: {pass: b}}, b: {edges: {done: complete}}"
    project.write("top.yaml", f"nodes: {{{nodes}}}")
    assert "no path leads from there to 'a'" in problems(project)[0]


def test_a_branch_cant_be_a_map(project):
    branch = "{map: bugfix, set: {check: x}}"
    project.write(
        "top.yaml", f"nodes: {{a: {{parallel: {{b: {branch}}}, edges: {{pass: complete}}}}}}"
    )
    [problem] = problems(project)
    assert "branch 'a.b' can't be 'map'" in problem


def test_the_mistakes_of_every_file_come_together_and_each_once(project):
    project.write("top.yaml", using("a.yaml", "./a.yaml", "b.yaml", top="nmae: x"))
    project.write("a.yaml", using("b.yaml", keys="eech: x"))
    project.write("b.yaml", "nodes:\n\twork:")
    assert [each.split(" ")[0] for each in problems(project)] == [
        "top.yaml:1:",
        "a.yaml:5:",
        "b.yaml:2:",
    ]


def test_a_circle_is_found_through_a_link(project):
    project.write("top.yaml", using("middle.yaml"))
    project.write("middle.yaml", using("link.yaml"))
    os.symlink("top.yaml", project.root / "link.yaml")
    [problem] = problems(project)
    assert problem.startswith("middle.yaml:4: the map 'top' is inside itself: top > middle > link")


def test_a_map_that_hides_the_bundled_one_that_it_wraps_is_told_so(project):
    project.write(".os-sdlc/maps/feature.yaml", using("feature"))
    assert "rename this file" in problems(project, "feature")[0]


@pytest.mark.parametrize("first", [(), ("m4.yaml",)])
def test_maps_go_five_deep_though_one_was_read_nearer_the_top(project, first):
    for n in range(1, 5):
        project.write(f"m{n}.yaml", using(f"m{n + 1}.yaml"))
    project.write("m5.yaml", PLAIN)
    assert project.ok("validate", "m1.yaml")["valid"]
    project.write("top.yaml", using(*first, "m1.yaml"))
    [problem] = problems(project)
    assert "limit of 5 deep: top > m1 > m2 > m3 > m4 > m5" in problem


def test_a_map_that_fans_out_is_refused_after_reading_each_file_once(project, monkeypatch):
    for n in range(1, 5):
        project.write(f"m{n}.yaml", using(*[f"m{n + 1}.yaml"] * 100))
    project.write("m5.yaml", PLAIN)
    read, real = [], loading.read_bytes
    monkeypatch.setattr(loading, "read_bytes", lambda *it: read.append(it[0]) or real(*it))
    [problem] = problems(project, "m1.yaml")
    assert problem.startswith("m3.yaml:20: with its sub-maps, the map is over the limit of 1,000")
    assert len(read) == 5


def test_values_that_multiply_from_map_to_map_are_refused(project):
    for n in range(1, 5):
        keys = f"set: {{a: '{'${a}' * 1000}'}}"
        project.write(f"m{n}.yaml", using(f"m{n + 1}.yaml", keys=keys, top="vars: {a: x}"))
    project.write("m5.yaml", f"vars: {{a: x}}\n{PLAIN}")
    assert "over the limit of 32 MiB" in project.error("validate", "m1.yaml")["message"]


def test_a_large_sub_map_counts_for_each_use(project):
    project.write("leaf.yaml", f"description: {'x' * 900_000}\n{PLAIN}")
    project.write("top.yaml", using(*["leaf.yaml"] * 40))
    assert project.error("validate", "top.yaml")["code"] == "too_large"


def test_warnings_come_once_and_follow_the_values_that_are_set(project):
    project.write("leaf.yaml", LEAF)
    keys = "set: {goal: '${aimm}', check: '${test}'}"
    top = using(
        "leaf.yaml", "./leaf.yaml", keys=keys, top='vars: {aim: x, test: "! test a\\nmake"}'
    )
    found = project.ok("validate", project.write("top.yaml", top).name)["warnings"]
    assert [(each["file"], each["line"]) for each in found] == [
        ("leaf.yaml", 4),
        ("top.yaml", 5),
        ("top.yaml", 9),
    ]
    assert project.run("start", "A", "--map", "top.yaml").err.count("leaf.yaml:4") == 1
    assert "leaf.yaml" not in project.run("start", "B", "--map", "top.yaml", "--set", "test=x").err


@pytest.mark.parametrize(
    "value", ["${check} ${other}", 'a: [b, \'c\n- "d" # e', r"\1 \g<0>", "045"]
)
def test_a_value_stays_text_on_its_way_down(project, value):
    project.write("leaf.yaml", LEAF)
    vars = "vars: {aim: , other: x}"
    project.write("middle.yaml", using("leaf.yaml", keys="set: {goal: '<${aim}>'}", top=vars))
    project.write("top.yaml", using("middle.yaml", keys="set: {aim: '${aim}'}", top=vars))
    leaf = load_template("top.yaml").fill({"aim": value}).submaps["n0"].submaps["n0"]
    assert leaf.nodes["work"].text == f"Reach <{value}>."


def test_a_value_from_the_command_line_is_checked_in_the_sub_map(project):
    project.write("top.yaml", using("bugfix", keys="set: {check: '${t}'}", top="vars: {t: make}"))
    error = project.error("start", "A", "--map", "top.yaml", "--set", "t=${chek}")
    assert "runs ${chek}, which is not replaced" in error["message"]


def test_the_drawings_say_what_the_children_follow(project):
    project.write("leaf.yaml", LEAF)
    build = {"map": "leaf.yaml", "each": "a", "set": {"goal": "g"}, "edges": {"pass": "complete"}}
    project.write("top.yaml", json.dumps({"nodes": {"a": {"edges": {"done": "b"}}, "b": build}}))
    assert project.run("graph", "top.yaml").out.splitlines()[6:11] == [
        "● b  (map leaf.yaml for each task of a, no deadline, up to 5 visits)",
        "│   ▸ work, test",
        "│   = goal: g",
        "├─ pass ──────────────▶ complete",
        "├╌ fail (implicit) ╌╌╌▶ failed",
    ]
    for format in ("mermaid", "dot"):
        drawing = project.ok("graph", "top.yaml", "--format", format)["drawing"]
        assert "map leaf.yaml for each task of a" in drawing
