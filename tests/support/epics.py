"""An epic of eight children, with dependencies and a conflict, and an agent that can do it."""

import shlex

from tests.support.families import listing

AFTER = {"left": "", "right": "", "a": "", "b": "a", "c": "a", "d": "b, c", "e": "", "f": "d, left"}
PLAN = listing(*(f"{{key: {k}, task: Write {k}, after: [{after}]}}" for k, after in AFTER.items()))

# It is given its node and its task's last word, and prints its final message. Each child fails
# unless the work that it comes after is there.
_AGENT = """
case $1 in
plan) cat "$(dirname "$0")/plan" ;;
implement)
    case $2 in
    left | right) echo "$2" > sides ;;
    b | c) test -e a || exit ;;
    d) test -e b -a -e c || exit ;;
    f) test -e d -a -e left || exit ;;
    esac
    echo "$2" > "$2" ;;
resolve) printf 'left\\nright\\n' > sides ;;
esac
case $1 in review) verdict=pass ;; *) verdict=done ;; esac
printf '\\nDid it.\\nverdict: %s\\n' $verdict
"""


class Epic:
    def __init__(self, project, plan=PLAN):
        self.project = project
        project.write("sides", "neither\n")
        project.write(".gitignore", ".claude/\n.codex/\n.agents/\n")
        project.commit()
        self.base = project.git("rev-parse", "main")
        project.write("../plan", plan)
        self.script = shlex.quote(str(project.write("../agent.sh", _AGENT)))
        command = f'sh {self.script} "$OS_SDLC_NODE" "${{OS_SDLC_TASK##* }}"'
        self.agent = ("--agent-command", command)
        project.ok("start", "Write all", "--map", "epic", "--set", "check=test -e sides")

    def approve(self):
        """The two that conflict begin from one commit, however few jobs there are."""
        self.project.ok("answer", "--task", 1, "build")
        self.project.steps(1)
        for step in self.project.steps(2, 3):
            self.project.ok("gate", "--dispatch", step["dispatch_id"])

    def question(self):
        return next(each for each in self.project.steps(1) if each["implementation_id"] == 1)

    def assert_whole(self):
        project = self.project
        assert project.sql("SELECT state FROM implementations") == [("complete",)] * 9
        assert project.sql("SELECT count(*) FROM dispatches WHERE verdict = 'conflict'") != [(0,)]
        assert project.git("rev-parse", "main") == self.base
        project.ok("land", 1)
        assert {each.name for each in project.root.glob("[!.]*")} == {*AFTER, "sides"}
        assert (project.root / "sides").read_text() == "left\nright\n"
        assert project.git("log", "--format=%s", f"{self.base}..main") == "Write all"
        branch = project.history(1)["branch"]
        landings = project.git("log", "--first-parent", "--format=%s", f"{self.base}..{branch}")
        assert sorted(landings.splitlines()) == sorted(f"Write {key}" for key in AFTER)
