"""One landing in a large repository, beside a fresh clone of it."""

import shutil
from itertools import count

from bench.lab import expect
from bench.report import ratio
from bench.repository import Repository, chain

FILES, FILES_IN_A_FOLDER = 3000, 30
MOST_PAIRS = 10


def landing(lab):
    repository, numbers = Repository(lab), count()
    root = repository.root
    for folder in range(FILES // FILES_IN_A_FOLDER):
        _write(root, folder, "first")
    repository.commit("Add the files")

    def land():
        """A task and the base each change a folder. Only `land` is timed."""
        number, id = next(numbers), repository.start(chain(1), "--worktree")
        _write(repository.worktree(id), 0, number)
        repository.settle(*repository.hand_out(id))
        _write(root, 1, number)
        repository.commit("Change a folder by hand")
        cost = repository.call("land", id, "--check", "true").cost
        landed = (root / "folder0/file0.py").read_text().startswith(f"# 0 0 {number}\n")
        expect(landed and not repository.git("status", "--porcelain"), "the work has not landed")
        repository.git("worktree", "remove", repository.worktree(id))
        return cost

    def clone():
        cost = lab.run("git", "clone", root, copy := lab.folder()).cost
        shutil.rmtree(copy)
        return cost

    landings, clones = lab.alternate(land, clone, at_most=MOST_PAIRS)
    yield ratio(f"`land`, one task, {FILES:,} files", landings, "`git clone`", clones)


def _write(checkout, folder, text):
    (checkout / f"folder{folder}").mkdir(exist_ok=True)
    for file in range(FILES_IN_A_FOLDER):
        (checkout / f"folder{folder}/file{file}.py").write_text(f"# {folder} {file} {text}\n" * 40)
