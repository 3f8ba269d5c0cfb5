"""A landing in a large repository, beside a shell script that gives git the same commands."""

import json
from itertools import count

from bench.lab import expect
from bench.report import at_most, ratio
from bench.repository import Repository

FILES = 3000
_MAP = {"vars": {"check": "true"}, "nodes": {"work": {"edges": {"done": "complete"}}}}

# What a landing asks of git when the base has moved and is checked out, in the same order.
_SCRIPT = r"""
set -e
root=$PWD; cd "$1"; start=$2
g() { git --no-optional-locks -c core.fsmonitor=false -c gc.auto=0 -c maintenance.auto=false "$@"; }
status() { g status --porcelain --no-renames --untracked-files=all "$@"; }
g show-ref --verify --hash refs/heads/main
g var GIT_AUTHOR_IDENT
g var GIT_COMMITTER_IDENT
status | cut -c4- | g update-index --add --remove --replace --stdin
g diff-index --cached --quiet HEAD -- || g commit --quiet -m Work
set -- $(g rev-parse HEAD refs/heads/main); tip=$1; base=$2
g rev-parse "$start^{tree}" "$tip^{tree}"
! g merge-base --is-ancestor $tip $base
g merge-base --is-ancestor $(g merge-base --fork-point refs/heads/main HEAD) $base
! g merge-base --is-ancestor $base $tip
g merge --quiet --no-autostash --no-edit --no-ff -m Merge $base
tip=$(g rev-parse HEAD)
g rev-parse "$tip^{tree}" "$base^{tree}"
g update-ref HEAD $(g commit-tree -p $base -p $tip -m Landing "$tip^{tree}") $tip
g commit --quiet --amend -m Work
new=$(g rev-parse HEAD)
g diff-tree -r --no-renames $base $new
status --ignored=matching
sh -c true
status --ignored=matching
g rev-parse HEAD
g worktree list --porcelain
cd "$root"
g branch --show-current
cp -p .git/index .git/draft; export GIT_INDEX_FILE=$root/.git/draft
g update-index -q --unmerged --refresh
g diff-index --name-only $base --
g read-tree -m -u --dry-run $base $new
g update-ref refs/heads/main $new $base
g read-tree -m -u $base $new
mv .git/draft .git/index
"""


def landing(lab):
    repository, numbers = Repository(lab), count()
    root, map = repository.root, lab.folder() / "map.yaml"
    map.write_text(json.dumps(_MAP))

    def git(*arguments):
        return lab.run("git", *arguments, cwd=root).out.strip()

    def write(checkout, folder, text):
        (checkout / f"folder{folder}").mkdir(exist_ok=True)
        for file in range(30):
            (checkout / f"folder{folder}/file{file}.py").write_text(
                f"# {folder} {file} {text}\n" * 40
            )

    git("config", "user.name", "Bench")
    git("config", "user.email", "bench@example.com")
    for folder in range(FILES // 30):
        write(root, folder, "first")
    git("add", ".")
    git("commit", "-qm", "Files")

    def trial(land):
        """A task and the base each change thirty files. Only `land` is timed."""
        number, start = next(numbers), git("rev-parse", "main")
        id = repository.call("start", "Work", "--map", map, "--worktree").json["implementation_id"]
        worktree = root / f".os-sdlc/worktrees/{id}"
        write(worktree, 0, number)
        repository.call(
            "subagent-stop", *repository.hand_out(id), "--verdict", "done", "--content", "Done."
        )
        write(root, 1, number)
        git("commit", "-qam", "By hand")
        cost = land(id, worktree, start).cost
        landed = (root / "folder0/file0.py").read_text().startswith(f"# 0 0 {number}\n")
        expect(landed and not git("status", "--porcelain"), "the work is not in the main checkout")
        git("worktree", "remove", worktree)
        return cost

    ours, scripts = lab.alternate(
        lambda: trial(lambda id, worktree, start: repository.call("land", id)),
        lambda: trial(
            lambda id, worktree, start: lab.run(
                "sh", "-c", _SCRIPT, "sh", worktree, start, cwd=root
            )
        ),
    )
    yield ratio(f"`land`, {FILES:,} files", ours, "its git commands", scripts, at_most(2))
