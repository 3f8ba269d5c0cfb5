"""A stand-in for GitHub's `gh`, after its manual, in front of a local bare remote.

Its state is the JSON file that GH_STATE names. In it, `looks` has what each `pr checks` finds, and
the last stays. A look is a list of buckets, and an empty one has no checks yet.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

URL = "https://github.example/shop"


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()


def show(found, options):
    fields = options.json.split(",")

    def chosen(each):
        return {field: each[field] for field in fields}

    data = list(map(chosen, found)) if isinstance(found, list) else chosen(found)
    subprocess.run(["jq", "-r", options.jq], input=json.dumps(data), text=True, check=True)


def act(state, options):
    branch = git("branch", "--show-current")
    pushed = git("ls-remote", "origin", f"refs/heads/{branch}")[:40]
    ours = [each for each in state["pulls"] if each["head"] == (options.head or branch)]
    match options.command:
        case ["auth", "status"]:
            print("Logged in to github.example")
        case ["pr", "list"]:
            show(ours, options)
        case ["pr", "create"] if pushed and not ours and options.title:
            url = f"{URL}/pull/{len(state['pulls']) + 1}"
            given = {name: getattr(options, name) for name in ("base", "title", "body")}
            state["pulls"].append({"url": url, "head": branch, "headRefOid": pushed, **given})
            print(url)
        case ["pr", "view"] if ours:
            show(ours[0], options)
            ours[0]["headRefOid"] = pushed  # GitHub takes a moment to notice a push
        case ["pr", "checks"] if ours:
            state["checked"].append(ours[0]["headRefOid"])
            buckets = state["looks"].pop(0) if state["looks"][1:] else state["looks"][0]
            if not buckets:
                return f"no checks reported on the '{branch}' branch"
            checks = [
                {"bucket": each, "name": f"test {id}", "link": f"{URL}/actions/runs/9/job/{id}"}
                for id, each in enumerate(buckets, 70)
            ]
            show(checks, options)
        case ["run", "view"] if options.log_failed:
            print(f"test\tRun\tthe log of job {options.job}: expected 2, got 3")
        case _:
            return f"gh can't do that: {sys.argv[1:]}"
    return 0


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", nargs=2)  # --help lists the options below, as gh's does
    for name in ("json", "jq", "head", "base", "state", "title", "body", "job"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--log-failed", action="store_true")
    options, path = parser.parse_args(), Path(os.environ["GH_STATE"])
    state = json.loads(path.read_text())
    if state["logged_out"]:
        print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
        return 1 if options.command[0] == "auth" else 4
    result = act(state, options)
    path.write_text(json.dumps(state))
    return result


if __name__ == "__main__":
    sys.exit(main())
