"""The released product itself, taken from git history, for what must keep working."""

import json
import subprocess
import sys

from tests.support.programs import CHECKOUT, missing

# Each released format of the ledger, with a commit that writes it.
FORMATS = {"0001": "7fd81ca", "0008": "bcee2e4"}
_PROGRAM = "import sys; sys.path[0] = sys.argv.pop(1); from os_sdlc.cli.entry import main; main()"


class Release:
    def __init__(self, commit, folder):
        archive = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], capture_output=True)
        if archive.returncode:
            missing(f"the commit {commit}, in this clone's history,")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        self._folder = folder

    def command(self, *arguments):
        return [sys.executable, "-c", _PROGRAM, self._folder, *map(str, arguments)]

    def run(self, *arguments, stdin=""):
        command = self.command(*arguments)
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def ok(self, command, *arguments):
        done = self.run(command, "--json", *arguments)
        assert done.returncode in (0, 3), done.stderr
        return json.loads(done.stdout)
