"""The runner's second process, and what macOS needs."""

import fcntl
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from os_sdlc import Client, Problem
from os_sdlc.runner.output_process import OutputProcess
from os_sdlc.system.files import sync
from tests.support.commands import DONE


def test_a_program_that_has_threads_is_not_forked(project, monkeypatch):
    project.start()
    monkeypatch.delattr(os, "fork")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Client().run, agent_command=DONE).result()
    assert project.dispatch(1)["content"] == "Did it."


def test_descriptors_count_as_handed_over_only_once_they_have_arrived(monkeypatch):
    send = socket.send_fds
    with closing(OutputProcess()) as scribe, open(os.devnull) as file:

        def send_and_kill(*arguments):
            send(*arguments)
            os.kill(scribe._pid, signal.SIGKILL)

        os.kill(scribe._pid, signal.SIGSTOP)
        os.waitpid(scribe._pid, os.WUNTRACED)
        monkeypatch.setattr(socket, "send_fds", send_and_kill)
        with pytest.raises(Problem, match="was killed"):
            scribe.hand_over([file.fileno()])


@pytest.mark.parametrize(("operation", "plain_syncs"), [(fcntl.F_GETFD, 0), (-1, 1)])
def test_a_full_sync_is_used_where_the_file_system_has_it(
    tmp_path, monkeypatch, operation, plain_syncs
):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", operation, raising=False)
    monkeypatch.setattr(os, "fsync", synced.append)
    with open(tmp_path / "file", "w") as file:
        sync(file.fileno())
    assert len(synced) == plain_syncs
