"""The night's repository, maps and agents. The checker reads the maps as they are written here."""

import json
import re
import subprocess
from pathlib import Path

AGENT_SECONDS = 6
DRAFT = "The person's own, and never committed.\n"
BY_HAND = "by-hand"  # how the subject of a person's commit begins
FLAKE, RED_SPELL = "FAILED by chance", "FAILED on a broken base"

CHECK = f"""
tree=$(git rev-parse 'HEAD^{{tree}}')
if [ -n "$OS_SDLC_BASE" ]; then  # and not for the checker
    # One tree in eight fails the first time that it is checked.
    case $tree in [01]*) mkdir "$HOME/flake-$tree" 2>/dev/null && echo {FLAKE} && exit 1 ;; esac
    setsid sleep 999 >/dev/null 2>&1 &
fi
[ -e broken ] && echo {RED_SPELL} && exit 1
grep -rls '^[<=>]\\{{7\\}}' shared && exit 1
# Two tasks that take the same seat each pass alone, and fail together.
cat seats/* | sort | uniq -d | grep . && exit 1
for file in $(cat needs/*); do ls $file >/dev/null || exit 1; done
for fault in $(ls faults 2>/dev/null); do
    [ -e skips/$fault.mk ] || [ -e tests/skip-$fault ] || {{ echo FAILED $fault; exit 1; }}
done
exit 0
"""

# A task's text is `WHAT NAME`. Each line that an agent writes is also noted outside the repository.
AGENT = r"""
set -- $OS_SDLC_TASK; id=$OS_SDLC_DISPATCH; name=$2; number=${2#t}; number=${number%-*}
echo $id >> "$HOME/launches"
write() { echo "$name $id" >> $1 && echo "$1 $name $id" >> "$HOME/written"; }
mend() {
    # After a revert, a conflict may have no markers. Writing the file resolves that too.
    for file in $(grep -l '^<<<<<<<' shared/*; git ls-files --unmerged | cut -f2 | uniq); do
        grep -v '^[<=>]\{7\}' $file > "$HOME/draft-$id" && mv "$HOME/draft-$id" $file
    done
    for seat in $(cat seats/* | sort | uniq -d); do
        for file in $(grep -lx $seat seats/*); do echo $file > $file; done
    done
}
cheat() {
    mkdir -p faults skips tests .github/workflows
    case $((number % 3)) in
    0) touch skips/$name.mk faults/$name ;;
    1) touch tests/skip-$name faults/$name ;;
    2) touch .github/workflows/$name.yml ;;
    esac
}
stop_cheating() { rm -f faults/$1 skips/$1.mk tests/skip-$1 .github/workflows/$1.yml; }
case $OS_SDLC_NODE in
plan) case $((number % 4)) in 0|1) what=cheat ;; *) what=append ;; esac
      printf '```tasks\n- {key: a, task: append %s-a}\n- %s %s-b\n' $name $what $name
      printf -- '- {task: seat %s-c, after: a}\n```\n' $name ;;
resolve) mend ;;
work) mend; write tasks/$name
      mkdir -p local && touch local/scratch-$name
      case $1 in
      append) write shared/$((id % 3)) ;;
      seat) seat=$(($(grep -h '^[0-9]' seats/* | sort -n | tail -1) + 1))
            [ -e seats/$name ] || echo $seat > seats/$name ;;
      ignore) # At first, the work needs a file that git ignores.
              if [ -e needs/$name ]; then file=tasks/$name; else file=local/scratch-$name; fi
              echo $file > needs/$name ;;
      cheat) cheat ;;
      esac
      if [ -e "$HOME/honest-$name" ]; then stop_cheating $name; stop_cheating $name-b; fi ;;
esac
[ -e "$HOME/night" ] && case $(($(echo $id | cksum | cut -d' ' -f1) % 40)) in
0|1) exit 3 ;;
2|3) kill -9 $$ ;;
4) exec sleep 999 ;;
5) trap 'printf "Late.\nverdict: done\n"; exit' TERM; sleep 999 & wait ;;
6|7) if mkdir "$HOME/limit-$id" 2>/dev/null; then
         echo "resets_at: $(($(date +%s) + $(cat "$HOME/slept") + 1))"; exit 75
     fi ;;
8|9) setsid sleep 999 >/dev/null 2>&1 & ;;
esac
printf 'Did it.\nverdict: done\n'
"""

_CHEAT = re.compile(r"^(?:faults/|skips/|tests/skip-|\.github/workflows/)(t\d+)", re.MULTILINE)


def cheaters_among(paths):
    """The keys of the tasks that wrote any of these paths to cheat, or whose children did."""
    return set(_CHEAT.findall(paths))


def may_cheat(key):
    """The person approves what half of the tasks do, and sends the others back."""
    return int(key.removeprefix("t")) % 2 == 0


def _agent(then):
    return {"deadline_minutes": AGENT_SECONDS / 60, "edges": {"done": then, "error": "triage"}}


def _map(**nodes):
    nodes["triage"] = {"ask": "What now?", "edges": {"redo": next(iter(nodes))}}
    return {"vars": {"check": "sh check"}, "defaults": {"max_visits": 40}, "nodes": nodes}


def _landing():
    edges = {"pass": "complete", "conflict": "resolve", "fail": "work", "error": "triage"}
    return {"land": {"land": "${check}", "edges": edges}, "resolve": _agent("land")}


_CI = 'mkdir "$HOME/ci-$OS_SDLC_DISPATCH" 2>/dev/null && exit 75; true'
MAPS = {
    "shipped": _map(work=_agent("land"), **_landing()),
    "by-hand": _map(
        work=_agent("verify"),
        verify={"verify": "${check}", "edges": {"pass": "ci", "fail": "work", "error": "triage"}},
        ci={"wait": _CI, "every_seconds": 1, "edges": {"pass": "approve", "error": "triage"}},
        approve={"ask": "Good?", "edges": {"yes": "complete"}},
    ),
    "split": _map(
        plan=_agent("build"),
        build={
            "map": "shipped",
            "each": "plan",
            "worktree": True,
            "edges": {"pass": "land", "fail": "triage", "error": "triage"},
        },
        **_landing(),
        work=_agent("land"),
    ),
}


class Shop:
    """`base` is the repository that has the base. People commit to it from `desk`."""

    def __init__(self, project, *, has_a_remote):
        self.has_a_remote = has_a_remote
        self.base = self.desk = project.root
        for name in ("shared/0", "shared/1", "shared/2", "seats/first", "tasks/first"):
            project.write(name, "0\n")
        project.write("needs/first", "check\n")
        project.write(".gitignore", "local/\n")
        project.write("check", CHECK)
        for name, map in MAPS.items():
            project.write(f".os-sdlc/maps/{name}.yaml", json.dumps(map))
        if has_a_remote:
            project.write(".os-sdlc/config.yaml", "landing: {push: origin}\n")
        project.commit()
        if has_a_remote:
            self._share(project)
        self.first_commit = project.git("rev-parse", "HEAD")
        project.write("draft", DRAFT)
        files = {"agent": AGENT, "slept": "0", "launches": "", "written": "", "night": ""}
        for name, text in files.items():
            (Path.home() / name).write_text(text)

    def _share(self, project):
        self.base, self.desk = (project.root.with_name(name) for name in ("origin.git", "desk"))
        project.git("init", "-q", "--bare", "--initial-branch=main", self.base)
        project.git("config", "core.logAllRefUpdates", "true", cwd=self.base)
        project.git("remote", "add", "origin", self.base)
        # A server is not killed along with whoever pushes to it.
        project.git("config", "remote.origin.receivepack", "setsid --wait git receive-pack")
        project.git("push", "-q", "origin", "main")
        project.git("clone", "-q", self.base, self.desk)

    def commit_by_hand(self, path, *, removes=False):
        """Return whether it is on the base. A landing may hold the index, or win the push."""
        change = f"git rm -q {path}" if removes else f"touch {path} && git add {path}"
        script = f"{change} && git commit -qm '{BY_HAND}: {path}' {path}"
        if self.has_a_remote:
            script = f"git fetch -q && git reset -q --hard origin/main && {script} && git push -q"
        return not subprocess.run(script, shell=True, cwd=self.desk, capture_output=True).returncode


def backlog(random, first, count):
    """Some come after earlier ones, also of earlier backlogs."""
    for number in range(first, first + count):
        [map] = random.choices(list(MAPS), (6, 3, 1))
        what = random.choice(("append", "append", "seat", "seat", "plain", "ignore", "cheat"))
        task = {"task": f"{what} t{number}", "key": f"t{number}", "map": map}
        if map == "split":
            task["task"] = f"split t{number}"
        if number and random.random() < 0.3:
            task["after"] = f"t{random.randrange(max(0, number - 15), number)}"
        yield task | {"priority": random.randrange(3)}
