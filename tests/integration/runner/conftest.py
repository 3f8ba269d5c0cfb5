import pytest

from os_sdlc.hosts import registry
from os_sdlc.runner import loop
from tests.support.nights import HOSTS, Night


@pytest.fixture
def night(project, monkeypatch):
    monkeypatch.setattr(registry, "_plug_ins", lambda: HOSTS)
    monkeypatch.setattr(loop, "TICK_SECONDS", 0.03)
    yield Night(project)
    registry.host_named.cache_clear()
