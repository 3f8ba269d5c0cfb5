"""All that is known of a host is in its own files, and only the table of hosts names it."""

import re

import pytest

from os_sdlc.errors import Problem
from os_sdlc.hosts import ANY_AGENT, BUILT_IN, WITH_HOOKS
from os_sdlc.hosts.registry import host_named
from tests.support.checkout import SOURCES
from tests.support.programs import CHECKOUT
from tests.support.project import python


def test_no_source_names_a_host_outside_its_folder():
    names = BUILT_IN.keys() - {ANY_AGENT}  # that is also the protocol's name
    naming = {
        (str(path.relative_to(CHECKOUT / "os_sdlc")), name)
        for path in SOURCES
        for name in names
        if re.search(name, path.read_text(), re.IGNORECASE) and path.parent.name != name
    }
    listed = {("hosts/__init__.py", name) for name in names}
    speak_acp = {("hosts/acp/agents.py", name) for name in names - set(WITH_HOOKS)}
    own = {(path, name) for path, name in naming if path.startswith(f"hosts/acp/{name}_")}
    assert naming == listed | speak_acp | own


def test_an_unknown_name_is_no_host():
    with pytest.raises(Problem) as raised:
        host_named("parrot")
    assert raised.value.code == "unknown_host"


def test_a_built_in_host_is_loaded_without_a_scan_for_plug_ins():
    script = (
        "import sys; from os_sdlc.hosts import registry; list(registry.with_hooks())\n"
        "print(*sys.modules)"
    )
    loaded = python("-c", script).stdout.split()
    assert "importlib.metadata" not in loaded
