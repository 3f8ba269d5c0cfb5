"""The night's repository, maps and agents. The checker reads the maps as they are written here."""

import json
from pathlib import Path

AGENT_SECONDS = 6
DRAFT = "The person's own, and never committed.\n"

# Two tasks that take the same seat each pass alone, and fail together.
CHECK = """
! grep -rqs '^[<=>]\\{7\\}' shared && test -z "$(cat seats/* | sort | uniq -d)"
"""

# A task's text is `WHAT NAME`. Each line that an agent writes is also noted outside the repository.
AGENT = r"""
set -- $OS_SDLC_TASK; id=$OS_SDLC_DISPATCH
echo $id >> "$HOME/launches"
mend() {
    for file in $(grep -l '^<<<<<<<' shared/*); do
        grep -v '^[<=>]\{7\}' $file > "$HOME/draft-$id" && mv "$HOME/draft-$id" $file
    done
    for seat in $(cat seats/* | sort | uniq -d); do
        for file in $(grep -lx $seat seats/*); do echo $file > $file; done
    done
}
case $OS_SDLC_NODE in
plan) printf '```tasks\n- {key: a, task: append %s-a}\n- append %s-b\n' $2 $2
      printf -- '- {task: seat %s-c, after: a}\n```\n' $2 ;;
resolve) mend ;;
work) mend; echo "$2 $id" >> tasks/$2 && echo "tasks/$2 $2 $id" >> "$HOME/written"
      case $1 in
      append) file=shared/$((id % 3)); echo "$2 $id" >> $file &&
              echo "$file $2 $id" >> "$HOME/written" ;;
      seat) seat=$(($(grep -h '^[0-9]' seats/* | sort -n | tail -1) + 1))
            [ -e seats/$2 ] || echo $seat > seats/$2 ;;
      esac ;;
esac
[ -e "$HOME/calm" ] || case $(($(echo $id | cksum | cut -d' ' -f1) % 40)) in
0|1) exit 3 ;;
2|3) kill -9 $$ ;;
4) exec sleep 999 ;;
5) trap 'printf "Late.\nverdict: done\n"; exit' TERM; sleep 999 & wait ;;
6|7) if mkdir "$HOME/limit-$id" 2>/dev/null; then
         echo "resets_at: $(($(date +%s) + $(cat "$HOME/slept") + 1))"; exit 75
     fi ;;
esac
printf 'Did it.\nverdict: done\n'
"""


def _agent(then):
    return {"deadline_minutes": AGENT_SECONDS / 60, "edges": {"done": then, "error": "triage"}}


def _map(**nodes):
    nodes["triage"] = {"ask": "What now?", "edges": {"redo": next(iter(nodes))}}
    return {"vars": {"check": "sh check"}, "defaults": {"max_visits": 20}, "nodes": nodes}


def _landing(if_red):
    edges = {"pass": "complete", "conflict": "resolve", "fail": if_red, "error": "triage"}
    return {"land": {"land": "${check}", "edges": edges}, "resolve": _agent("land")}


_CI = 'mkdir "$HOME/ci-$OS_SDLC_DISPATCH" 2>/dev/null && exit 75; true'
MAPS = {
    "shipped": _map(work=_agent("land"), **_landing("work")),
    "by-hand": _map(
        work=_agent("ci"),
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
        **_landing("work"),
        work=_agent("land"),
    ),
}


def make(project):
    for name in ("shared/0", "shared/1", "shared/2", "seats/first", "tasks/first"):
        project.write(name, "0\n")
    project.write("check", CHECK)
    for name, map in MAPS.items():
        project.write(f".os-sdlc/maps/{name}.yaml", json.dumps(map))
    project.commit()
    project.write("draft", DRAFT)
    for name, text in {"agent": AGENT, "slept": "0", "launches": "", "written": ""}.items():
        (Path.home() / name).write_text(text)


def backlog(random, first, count):
    """Some come after earlier ones, also of earlier backlogs."""
    for number in range(first, first + count):
        [map] = random.choices(list(MAPS), (6, 3, 1))
        what = "split" if map == "split" else random.choice(("append", "seat", "seat", "plain"))
        task = {"task": f"{what} t{number}", "key": f"t{number}", "map": map}
        if number and random.random() < 0.3:
            task["after"] = f"t{random.randrange(max(0, number - 15), number)}"
        yield task | {"priority": random.randrange(3)}
