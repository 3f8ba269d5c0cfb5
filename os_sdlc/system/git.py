"""Running git."""

import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.system.checkouts import checkout_of
from os_sdlc.system.postgres_login import without_password
from os_sdlc.system.processes import run_until
from os_sdlc.text import one_line

# No optional locks: an agent may be using the index. No monitor: it is a repository's command.
# With core.ignoreStat, git would overlook every edit to a file that we had checked out.
# The messages that we write and read are UTF-8, whatever the user's own are.
_GIT = (
    *("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.ignoreStat=false"),
    *("-c", "i18n.commitEncoding=UTF-8", "-c", "i18n.logOutputEncoding=UTF-8"),
)
# Git sets these for its hooks and aliases, and they would point git at another repository. They
# are what `git rev-parse --local-env-vars` lists, less the two that carry a person's own settings.
REDIRECTS = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)
# These would change what the paths and patterns that we give git mean.
_PATH_MODES = tuple(f"GIT_{mode}_PATHSPECS" for mode in ("LITERAL", "GLOB", "NOGLOB", "ICASE"))
# Named outright, because status.showUntrackedFiles=no would make new files look saved.
_STATUS = ("status", "--porcelain=v2", "--branch", "--untracked-files=normal")
_AT_ONCE = 10
# These run hooks or a signing program, or use the network, and so may take any time.
_STOPPABLE = ("commit", "merge", "switch", "fetch", "ls-remote", "push")

ShouldStop = Callable[[], bool]


class Checkout(NamedTuple):
    """What a directory holds now. Each field is None where git can't tell."""

    branch: str | None = None
    commit: str | None = None
    dirty: bool | None = None


class GitFailed(Problem):
    def __init__(self, message: str, remedy: str = "mend what git reports, and run this again"):
        super().__init__("git_failed", message, remedy)
        self.status: int | None = None  # None if git never ran; negative if a signal ended it
        self.output = ""  # all that git, or a hook, said

    @property
    def was_killed(self) -> bool:
        return self.status is not None and not 0 <= self.status <= 129


def git(
    directory: str,
    *arguments: str,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    locks: Sequence[int] = (),
    should_stop: ShouldStop | None = None,
) -> str:
    """What git printed. It holds `locks` too, so they last as long as it does, even if we die.

    Give `should_stop` for a command that runs the user's hooks, which may take any time.
    """
    command = [*_GIT, "-C", directory, *arguments]
    options: dict[str, Any] = {"env": _environment(variables or {}), "pass_fds": locks}
    try:
        if should_stop:
            done = run_until(should_stop, command, os.fsencode(stdin), options)
        else:
            given = os.fsencode(stdin)
            done = subprocess.run(command, input=given, capture_output=True, check=False, **options)
    except FileNotFoundError:
        raise GitFailed("git is not on PATH", "install git") from None
    if done.returncode:
        name = next(word for word in arguments if word != "-c" and "=" not in word)
        said = one_line(os.fsdecode(done.stderr or done.stdout)) or f"exit {done.returncode}"
        failure = GitFailed(f"git {name} failed in {directory}: {said}")
        failure.status = done.returncode
        failure.output = (done.stdout + done.stderr).decode(errors="replace").strip()
        raise failure
    return os.fsdecode(done.stdout)


class Git(NamedTuple):
    """Git in one directory, for work of many commands."""

    directory: str
    locks: Sequence[int] = ()
    variables: Mapping[str, str] = {}
    should_stop: ShouldStop | None = None
    # Housekeeping would go on in the background, and keep the locks.
    settings: Sequence[str] = ("gc.auto=0", "maintenance.auto=false")

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        """What git printed, without the last newline."""
        printed = git(
            self.directory,
            *(word for each in self.settings for word in ("-c", each)),
            *arguments,
            stdin=stdin,
            variables=self.variables,
            locks=self.locks,
            should_stop=self.should_stop if arguments[0] in _STOPPABLE else None,
        )
        return printed.removesuffix("\n")

    @classmethod
    def in_git_folder(cls, folder: str) -> "Git":
        # Named outright, since safe.bareRepository may forbid git to find it by itself.
        return cls(folder, variables={"GIT_DIR": folder})

    def at(self, checkout: str) -> "Git":
        variables = {name: value for name, value in self.variables.items() if name not in REDIRECTS}
        return self._replace(directory=checkout, variables=variables)

    def with_variables(self, **variables: str) -> "Git":
        return self._replace(variables={**self.variables, **variables})

    def with_settings(self, *settings: str) -> "Git":
        """Each is `name=value`, and outranks the user's own."""
        return self._replace(settings=(*self.settings, *settings))

    def entries(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def for_paths(self, paths: Iterable[str], *arguments: str) -> str:
        return self(*arguments, "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))

    def restore(self, paths: Sequence[str], source: str, *, files: bool = True) -> None:
        """Give these paths what the commit or tree `source` has, in the index and in the files."""
        listed = "".join(f":(literal){path}\0" for path in paths)
        from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
        self("reset", "--quiet", source, *from_stdin, stdin=listed)
        if files and (tracked := set(paths).intersection(self.entries("ls-files"))):
            self.for_paths(tracked, "checkout-index", "--force", "--index")

    def answer(self, *arguments: str, stdin: str = "") -> str:
        """What git printed, or nothing if it refused. A git that was killed gave no answer."""
        try:
            return self(*arguments, stdin=stdin)
        except GitFailed as failure:
            if failure.status in (1, 128):
                return ""
            raise

    def agrees(self, *arguments: str) -> bool:
        """For a command that says no by exit status 1."""
        try:
            self(*arguments)
        except GitFailed as failure:
            if failure.status == 1:
                return False
            raise
        return True

    def is_ancestor(self, older: str, newer: str) -> bool:
        return older == newer or self.agrees("merge-base", "--is-ancestor", older, newer)


def git_or_nothing(directory: str, *arguments: str) -> str:
    """Git's answer to a question, or an empty one if the answer is no."""
    try:
        return git(directory, *arguments).strip()
    except GitFailed:
        return ""


def git_entries(directory: str, command: str, *arguments: str) -> list[str]:
    """What the command lists, with each path exactly as it is."""
    return git(directory, command, "-z", *arguments).split("\0")[:-1]


def inspect(directory: str) -> Checkout:
    return inspect_all([directory])[directory]


def inspect_all(directories: Iterable[str]) -> dict[str, Checkout]:
    """Several at a time, since each takes as long as its checkout is large."""
    found = dict.fromkeys(directories, Checkout())
    checkouts = list(filter(checkout_of, found))
    for first in range(0, len(checkouts), _AT_ONCE):
        with suppress(FileNotFoundError):  # git is missing
            started = {each: _start_status(each) for each in checkouts[first : first + _AT_ONCE]}
            found |= {each: _read_status(child) for each, child in started.items()}
    return found


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    unwanted = (*REDIRECTS, *_PATH_MODES)
    inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
    return without_password({**inherited, **variables})  # git runs hooks, and we keep their output


def _start_status(directory: str) -> subprocess.Popen[bytes]:
    command = [*_GIT, "-C", directory, *_STATUS]
    return subprocess.Popen(
        command, env=_environment({}), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def _read_status(child: subprocess.Popen[bytes]) -> Checkout:
    lines = list(map(os.fsdecode, child.communicate()[0].splitlines()))
    if child.returncode:
        return Checkout()
    headers = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# "))
    branch, commit = headers["branch.head"], headers["branch.oid"]
    return Checkout(
        branch=None if branch == "(detached)" else branch,
        commit=None if commit == "(initial)" else commit,
        dirty=len(lines) > len(headers),
    )
