"""The page, where one request is timed, since the server stays up."""

import re
import time
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import ENDLESS, TASK, Repository
from bench.seeding import multiply

ACTIVE = 1000
FILES, LINES_EACH = 20, 500


@contextmanager
def served(lab, repository):
    """Yields a trial, which takes a path and words that the page must hold."""

    def get(port, secret, path, wanted):
        began = time.perf_counter()
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", path, headers={"X-Os-Sdlc-Secret": secret})
            response = connection.getresponse()
            page = response.read().decode()
        seconds = time.perf_counter() - began
        expect(response.status == 200 and wanted in page, page[:2000])
        return seconds

    server = [lab.os_sdlc, "web", "--port", 0, "--steer"]
    announced = re.compile(r"http://127\.0\.0\.1:(\d+)/#secret=(\S+)").search
    with lab.serving(*server, cwd=repository.root, ready=announced) as found:
        yield partial(get, int(found[1]), found[2])


def board(lab):
    repository = Repository(lab)
    repository.hand_out(repository.start(ENDLESS))
    multiply(repository, ACTIVE)
    with served(lab, repository) as get:
        first, whole = partial(get, "/", TASK), partial(get, "/?all", f"implementation-{ACTIVE}")
        firsts, floors, wholes = lab.alternate(first, lab.floor, whole)
    what = f"The board, {ACTIVE:,} active tasks"
    yield ratio(f"{what}, as it opens with 100", firsts, "the floor", floors, at_most(10))
    yield ratio(f"{what}, all shown", wholes, "the floor", floors, at_most(10))


def diff(lab):
    repository = Repository(lab)
    repository.call("start", TASK, "--worktree")
    for file in range(FILES):
        lines = (f"total_{n} = price(cart, {n}) * 2  # file {file}\n" for n in range(LINES_EACH))
        (repository.root / f".os-sdlc/worktrees/1/part{file:02}.py").write_text("".join(lines))
    last_line = f"{LINES_EACH - 1}) * 2  # file {FILES - 1}"
    with served(lab, repository) as get:
        pages, floors = lab.alternate(partial(get, "/implementations/1", last_line), lab.floor)
    what = f"A task's page, with all of a {FILES * LINES_EACH:,}-line diff"
    yield ratio(what, pages, "the floor", floors, at_most(10))
