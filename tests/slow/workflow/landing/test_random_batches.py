"""Whatever a batch holds, only the guilty fail, and each of the others lands once."""

import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.landing import Shop
from tests.support.project import Project
from tests.support.queue import landed_tasks, results

# It notes each commit that it passes.
CHECK = """\
test -z "$(find . -name 'bad-*')"
test -z "$(find . -name 'left-*')" || test -z "$(find . -name 'right-*')"
git rev-parse HEAD >> "$OS_SDLC_ROOT/../passed"
"""

KINDS = st.sampled_from(["good", "good", "bad", "left", "right", "rewrites", "rewrites"])
# Each task has a kind, and may come after the one that is so many places before it.
BATCHES = st.lists(st.tuples(KINDS, st.sampled_from([0, 0, 1, 2])), min_size=4, max_size=6)


def fault_of(id, kinds, ancestors, landed):
    """What is wrong with putting the task on a base that has these tasks, by the contract."""
    if not ancestors[id] <= set(landed):
        return "blocked"
    unseen = {kinds[each] for each in landed if each not in ancestors[id]}
    if kinds[id] == "rewrites" and "rewrites" in unseen:
        return "conflict"
    together = {kinds[each] for each in (*landed, id)}
    return "check_failed" if "bad" in together or {"left", "right"} <= together else None


@settings(max_examples=4)
@given(BATCHES, st.sampled_from([2, 20, 20]))
@example([("left", 0), ("rewrites", 0), ("right", 1), ("rewrites", 0), ("good", 1), ("bad", 0)], 20)
@example([("bad", 0), ("rewrites", 1), ("rewrites", 0), ("rewrites", 1), ("good", 1)], 20)
def test_only_the_guilty_fail_and_the_others_land_once(tmp_path, monkeypatch, batch, size):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    shop = Shop(Project(folder / "shop"))
    monkeypatch.chdir(shop.root)
    shop.project.configure(f"landing: {{batch: {size}}}")
    kinds, ancestors, before = {}, {}, shop.tip()
    for id, (kind, back) in enumerate(batch, 1):
        after = id - back if 0 < back < id else None
        files = {f"{kind}-{id}": f"{id}\n"} | (
            {"notes.txt": f"{id}\n"} if kind == "rewrites" else {}
        )
        shop.task(files, *(("--after", after) if after else ()))
        kinds[id], ancestors[id] = kind, {after, *ancestors[after]} if after else set()

    ended = results(shop.land_all("--all", "--check", CHECK))

    landed = landed_tasks(shop)
    assert sorted(landed) == sorted(id for id in kinds if ended[id] == "landed")
    for place, id in enumerate(landed):
        assert fault_of(id, kinds, ancestors, landed[:place]) is None
        assert len(shop.events(id, "landed")) == 1
    for id in kinds.keys() - landed:  # it is at fault on a base that there really was
        bases = (landed[:place] for place in range(len(landed) + 1))
        assert ended[id] in {fault_of(id, kinds, ancestors, base) for base in bases}
        assert fault_of(id, kinds, ancestors, landed)
    assert shop.files() - shop.files(before) == {f"{kinds[id]}-{id}" for id in landed}
    tips = shop.git("log", "--walk-reflogs", "--format=%H", "main").split()
    assert set(tips[: tips.index(before)]) <= set((folder / "passed").read_text().split())
    assert shop.git("status", "--porcelain", "--untracked-files=no") == ""
