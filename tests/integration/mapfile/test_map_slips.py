"""Slips in a map's texts that would let a check pass, and maps that expand without bound."""

import json
import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from os_sdlc.api.maps import load_template
from os_sdlc.errors import Problem
from os_sdlc.gates.scripts import script_command
from os_sdlc.mapfile import nesting
from os_sdlc.mapfile.document import InvalidMap
from os_sdlc.mapfile.scripts import reading
from os_sdlc.mapfile.text_checks import require_no_hidden_failure
from tests.unit.mapfile.test_maps import problems, read


def running(script, key="run"):
    return (
        "vars: {check: make test, flags: -q, cmd: make, later: }\n"
        f"nodes:\n  a:\n    edges: {{pass: complete}}\n    {key}: {json.dumps(script)}\n"
    )


@pytest.mark.parametrize(
    "script",
    [
        *("@", '"@"', "'@'", "@ -x", "@/bin/test", "${PREFIX}@", "# Check it\n@", "a \\\n && @"),
        *(f"true {operator} @" for operator in ("&&", "||", ";", "|", "&", "\n", "&&\n", "# x\n")),
        *("(@)", "{ @; }", "! @", "time { @; }", "f() { @; }; f", "function f {\n@\n}"),
        *("if @; then :; fi", "if a; then @; fi", "if a; then b; elif @; then c; fi"),
        *("if a; then b; else @; fi", "while @; do :; done", "for x in a b; do @; done"),
        *("case a in a|b) @;; esac", "case a in (a) :;; *) @ ;; esac", "[[ a ]] && @"),
        *("CI=1 @", "A='b c' D=$(e f) @", "> log 2>&1 @", "chek=1 @", "echo chek=1; @"),
        *("env @", "/usr/bin/env -i -u A B=c @", "env -S '@ -q'", "time -p @", "exec @", "nohup @"),
        *("timeout -k 5 10m @", "nice -n 5 sudo -u ci @", "command @", "a | xargs -n 1 @"),
        *("flock lock -c '@'", "uv run @", "os-sdlc gate -- @", "find . -exec @ {} +", "sh @"),
        *("sh -c '@'", 'sh -c "cd . && @"', "bash -euo pipefail -lc @", "eval @", "trap '@' EXIT"),
        *("sh -c 'sh -c \"@\"'", "sh <<'END'\n@\nEND", "bash <<< '@'", "cat <<E\n$(@)\nE"),
        *("echo $(@)", 'echo "a $(b; @)"', "x=`@`", "diff <(@) b", "cat <<E\nit's\nE\n@"),
        *("echo $((1 << 2))\n@", "echo a#b; @", "echo ${#A}; @", 'echo "it\'s"; @'),
    ],
)
def test_an_undeclared_name_is_an_error_wherever_it_stands_as_a_command(script):
    [found] = problems(running(script.replace("@", "${chek}")))
    assert (found.line, found.message) == (5, "'a' runs ${chek}, which is not replaced")
    assert found.remedy.startswith("write ${check}, or")


@pytest.mark.parametrize(
    "script",
    [
        *(
            "tool=make; @",
            "export tool=make && @",
            "for tool in a b; do @; done",
            "read -r tool; @",
        ),
        *(": ${tool:=make}; @", "tool=make sh -c '@'", "env tool=a sh -c '@'", "eval tool=a; @"),
        *("f() { local tool=a; @; }", "a | while read tool; do @; done", "printf -v tool a; @"),
        *("${TOOL} x", "${tool:?}", "${tool:-make} x", "${check} @", "${later} @", "a # ; @"),
        *("echo @", "echo '; @'", 'echo "a && @"', "echo a \\\n @", "echo \\; @", "echo then @"),
        *(
            "cat <<E\n@\nE",
            "cat <<'E'\n$(@)\nE",
            "cat <<-E\n\t@\n\tE",
            "a > @",
            "a 2>&1 @",
            "A=@ b",
        ),
        *("case @ in\n@) a;;\n@|b) c;;\nesac", "for x in @; do a; done", "[[ a && @ ]]", "a=(@ b)"),
        *("echo $((@ + 1))", "((@ > 1))", "timeout @ a", "sudo -u @ a", "command -v @", "a $(b) @"),
        *("sh -c 'echo $0' @", "python -c '@'", "sh a.sh @", "(a) > @"),
    ],
)
def test_a_name_that_is_set_or_is_no_command_is_left_to_the_shell(script):
    warnings = read(running(script.replace("@", "${tool}"))).warnings
    assert [each for each in warnings if "can pass" not in each.message] == []


def test_a_value_that_is_set_is_checked_too():
    template = read(running("cd . && ${check}"))
    for value in ("${chek}", "make && ${cmd}"):
        with pytest.raises(InvalidMap, match="not replaced"):
            template.fill({"check": value, "later": "x"})
    with pytest.raises(InvalidMap, match=r"\|\| exit 1"):
        template.with_vars({"check": "make lint && make docs\nmake test"})


@pytest.mark.parametrize("key", ["run", "prompt", "ask", "agent", "model"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[("${flgas}", "flags"), ("${flag}", "flags"), ("${CHECK}", "check"), ("${cdm}", "cmd")],
        *[("${ check }", "check"), ("${check:-x}", "check"), ("${file}", None), ("${HOME}", None)],
    ],
)
def test_elsewhere_a_near_miss_is_a_warning(key, written, meant):
    warnings = read(running(f"pytest {written}", key)).warnings
    remedy = f"if you mean the var, write ${{{meant}}}"
    assert [(each.line, each.remedy) for each in warnings] == ([(5, remedy)] if meant else [])


def test_a_var_without_its_braces_is_a_warning_unless_the_script_sets_it():
    assert "$check in 'a' is not replaced" in str(read(running("$check")).warnings[0])
    assert read(running("flag=1; cmd=a; $cmd ${flag}")).warnings == []


def passes(script, is_check=True):
    command = script_command(script, ".", os.environ, is_check=is_check)
    return subprocess.run(command.argv, capture_output=True).returncode == 0


def remarks(script, key):
    return [each.remedy for each in read(running(script, key)).warnings]


@pytest.mark.parametrize(
    "script",
    [
        *(
            "false\ntrue",
            "false; true",
            "true && false\ntrue",
            "(\nfalse\ntrue\n)",
            "false && true",
        ),
        *("if true; then\nfalse\nfi\ntrue", "f() {\nfalse\ntrue\n}\nf", "false <<E\na\nE\ntrue"),
        *("for x in false true; do\n$x\ndone", "(set +e; true)\nfalse\ntrue", "true\n! true"),
        *("false &&\n# Next\ntrue", "false && true\n# Done\n", "x=$(false; true)\ntrue"),
        *("false && true || exit 1\ntrue", "! true || exit 1\ntrue", "(false && true)\ntrue"),
        *("f() { false && true; }\nf\ntrue", "if true; then\nfalse && true\nelse\ntrue\nfi"),
        *("case a in\na) false && true\n;;\nb) true;;\nesac", "x=$(false && true)\ntrue"),
        *("false && true\nstatus=$?\necho done\nexit $status", "false && true\nexit"),
        *("sh -ec 'false; true'", "sh -c 'set -e\nfalse\ntrue'", "sh -c 'false && true'\ntrue"),
        *(
            "sh -c 'false || exit 1; true'",
            "bash -eo pipefail -c 'false | cat'",
            "sh -e <<E\nfalse\n:\nE",
        ),
        *("echo Checking && false\ntrue", "eval 'false && true'\ntrue", "true &\nfalse"),
    ],
)
def test_a_script_stops_at_a_failure_and_gets_no_remark(script):
    assert not passes(script) and not passes(script, is_check=False)
    assert remarks(script, "run") == remarks(script, "land") == []


def test_only_a_check_fails_with_the_start_of_a_pipe():
    assert not passes("false | cat") and passes("false | cat", is_check=False)
    assert passes("set +o pipefail\nfalse | cat")


@pytest.mark.parametrize(
    "script",
    [
        *("false && true\ntrue", "false && true; true", "! true\ntrue", "! true && true\ntrue"),
        *("test a && false && true\ntrue", "false || false && true\ntrue", "true && ! true\ntrue"),
        *("{ false && true; }\ntrue", "if true; then\nfalse && true\nfi\ntrue", "! (true)\ntrue"),
        *("for x in false true; do $x && true; done", "f() {\nfalse && true\ntrue\n}\nf"),
        *("case a in a) ! true;; esac\ntrue", "! true | cat\ntrue", "(false && true\ntrue)"),
        *("x=$(false) && true\ntrue", "sh -ec 'false && true; true'", "false &&\ntrue\necho ok"),
        *("set +e\nset -e\nfalse && true\ntrue", "false && true\ntrue; echo $?"),
    ],
)
def test_what_still_hides_a_failure_is_an_error_in_a_check_and_elsewhere_a_warning(script):
    assert passes(script)
    assert all("`|| exit 1`" in each.remedy for each in problems(running(script, "land")))
    with pytest.raises(Problem, match=r"\|\| exit 1"):
        require_no_hidden_failure(script)
    for key in ("run", "wait"):
        assert "`|| exit 1`" in remarks(script, key)[0]


@pytest.mark.parametrize(
    "script",
    [
        *("test -e a && false\ntrue", "[ -e a ] && [[ -e b ]] && false\ntrue", "((0)) && false\n:"),
        *("! test -e / && false\ntrue", "false || true\ntrue", "false && true || true\ntrue"),
        *("if false && true; then :; fi\ntrue", "while ! true; do :; done\ntrue"),
        *("set +e\nfalse && true\ntrue", "sh -c 'false || true'", "trap 'false && :; :' USR1\n:"),
        *("{ false; true; } || true", "echo 'a && b'\ntrue", "cat <<E\na && b\nE\ntrue"),
    ],
)
def test_a_failure_that_is_passed_over_on_purpose_gets_no_remark(script):
    assert passes(script)
    assert remarks(script, "land") == []
    require_no_hidden_failure(script)


@pytest.mark.parametrize(
    "script",
    [
        *("sh -c 'false; true'", "bash <<E\nfalse\ntrue\nE", "sh -ec 'false | cat'"),
        *("{ false; true; } && true", "(false; true) || exit 1", "! test -e /\ntrue"),
    ],
)
def test_the_rarer_ways_to_hide_a_failure_are_warnings_in_a_check_too(script):
    assert passes(script)
    assert len(remarks(script, "land")) == 1
    require_no_hidden_failure(script)


@pytest.mark.parametrize(("text", "line"), [("${check}", 5), ("true", 1)])
def test_each_line_of_the_check_var_is_named_even_if_only_the_land_command_runs_it(text, line):
    with pytest.raises(InvalidMap) as raised:
        read(running(text)).with_vars({"check": "a && b\ncat <<E\nx\nE\n! c\na && b\nd && e"})
    found = raised.value.mistakes
    assert {each.line for each in found} == {line}
    assert sorted(re.search(r"line \d, `.*?`", each.message)[0] for each in found) == [
        *("line 1, `a && b`", "line 5, `! c`", "line 6, `a && b`")
    ]


PIECES = [
    *"\n ;&|(){}<>'\"`\\#!$",
    "<<",
    "$(",
    "((",
    "))",
    "${a}",
    "a=",
    "E",
    "[[",
    "sh -c ",
    "env ",
]
PIECES += [
    f" {each} " for each in ("if", "then", "fi", "for", "do", "done", "case", "esac", "eval")
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*PIECES, " function ", "find -exec "]), max_size=20).map("".join))
def test_any_script_can_be_read(script):
    assert set(reading.read(script).unset_commands) <= {"a"}


@pytest.mark.parametrize("opener", ["$(", "( ", "if ", "eval ", "f() { ", "env ", '"$(', "(("])
def test_deep_nesting_is_left_to_the_shell(opener):
    assert read(running(opener * 3000)).map.start == "a"


def test_validate_warns_on_stderr_and_in_its_json(project):
    project.write("m.yaml", running("cd app && make lint\nmake test"))
    result = project.run("validate", "m.yaml", "--json")
    [warning] = result.json["warnings"]
    assert (result.status, warning["file"], warning["line"]) == (0, "m.yaml", 5)
    assert "`cd app` fails on its line 1, `cd app && make lint`" in warning["message"]
    assert result.err == f"warning: m.yaml:5: {warning['message']}\n  fix: {warning['remedy']}\n"


@pytest.mark.parametrize("name", ["feature", "bugfix", "ship", "epic", "pull-request"])
def test_the_bundled_maps_get_no_warning(name):
    assert load_template(nesting.find(name, [], name)).warnings == []


def chain(body, length):
    nodes = "".join(f"  n{n}: {{{body}, edges: {{pass: n{n + 1}}}}}\n" for n in range(length))
    return f"nodes:\n{nodes}  n{length}: {{edges: {{done: complete}}}}\n"


BIG_VAR = f"vars: {{v: {'x' * 100_000}}}\n"
BRANCHES = ", ".join(f"b{n}: {{prompt_file: p.md}}" for n in range(900))


@pytest.mark.parametrize(
    "text",
    [
        BIG_VAR + chain(f"prompt: '{'${v}' * 20_000}'", 1),
        BIG_VAR + chain(f"run: '{'${v}' * 20}'", 1),
        BIG_VAR + f"defaults: {{model: '{'${v}' * 10}'}}\n" + chain("agent: a", 900),
        chain("prompt_file: p.md", 900),
        chain(f"parallel: {{{BRANCHES}}}", 1),
    ],
    ids=["vars", "command", "defaults", "prompt files", "branches"],
)
@pytest.mark.parametrize("command", ["validate", "start Task --map"])
def test_a_map_that_expands_too_far_is_refused_before_the_memory_is_spent(project, text, command):
    project.write("p.md", "x" * 900_000)
    project.write("m.yaml", text)
    result = project.paste(f"ulimit -v 400000; os-sdlc {command} m.yaml --json")
    assert result.json["error"]["code"] == "too_large"


def test_a_value_that_is_set_counts_towards_the_limit():
    template = read("vars: {v: x}\n" + chain(f"prompt: '{'${v}' * 1000}'", 1))
    with pytest.raises(Problem, match="limit of 32 MiB"):
        template.fill({"v": "x" * 100_000})


def test_a_thousand_long_prompts_are_within_the_limit(tmp_path):
    (tmp_path / "p.md").write_text("x" * 30_000)
    assert len(read(chain("prompt_file: p.md", 999)).fill({}).nodes) == 1000


def test_a_var_that_a_comma_cuts_short_is_a_mistake():
    map = running("${check}").replace("make test", "flake8 --select=E,W && pytest")
    assert "a comma cuts 'check' short" in str(problems(map))
