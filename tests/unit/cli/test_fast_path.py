"""The fast path and click read every line alike, from one declaration."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from os_sdlc.cli import app, fast_path
from os_sdlc.cli.declaring import SECTIONS, command_named

COMMANDS = [name for names in SECTIONS.values() for name in names]
GOOD = ["1", "07", "٣", "12"]
ODD = ["0", "-1", "1.5", "x", "", "-", "--", "a=b", "dot", "--json", "--verdict=x", "--help"]


def lines_for(command):
    """Mostly lines that work, in any order, with now and then an odd word."""
    value = st.sampled_from(GOOD * 6 + ODD)
    options = [
        st.tuples(st.just(each.written), value) if each.metavar else st.just((each.written,))
        for each in command.parameters
        if each.is_option
    ]
    options += [st.just((each.opposite,)) for each in command.parameters if each.opposite]
    wanted = sum(each.required for each in command.parameters)
    most = sum(not each.is_option for each in command.parameters)
    parts = st.tuples(
        st.lists(st.tuples(value), min_size=wanted, max_size=most + 1),
        st.lists(st.one_of(options), max_size=3),
    )
    shuffled = parts.flatmap(lambda both: st.permutations(both[0] + both[1]))
    return shuffled.map(lambda groups: [word for group in groups for word in group])


def compare(name):
    """Return how many lines the fast path read."""
    command, compared = command_named(name), []

    @settings(max_examples=80, report_multiple_bugs=False)
    @given(lines_for(command))
    def agree(words):
        if (values := fast_path.read(command, words)) is not None:
            by_click = app.ClickCommand(name, command).make_context(name, list(words)).params
            assert values == by_click
            compared.append(words)

    agree()
    return len(compared)


@pytest.mark.parametrize("name", COMMANDS)
def test_what_the_fast_path_reads_is_what_click_reads(name):
    takes_values = len(command_named(name).parameters) > 1
    assert compare(name) >= (10 if takes_values else 2)


def test_that_comparison_fails_when_one_of_clicks_defaults_differs(monkeypatch):
    def drifted(declared):
        parameter = original(declared)
        if declared.name == "timeout":
            parameter.default = 5.0
        return parameter

    original = app._parameter
    monkeypatch.setattr(app, "_parameter", drifted)
    with pytest.raises(AssertionError):
        compare("next-step")
