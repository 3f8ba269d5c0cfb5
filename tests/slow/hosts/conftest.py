from contextlib import closing

import pytest

from tests.slow.hosts.stage import Stage


@pytest.fixture
def stage(project):
    with closing(Stage(project)) as stage:
        yield stage
