"""What a worktree needs besides tracked files: submodules, and what `.worktreeinclude` names."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import file_digest, sha256

from os_sdlc.errors import Problem
from os_sdlc.ledger.folders import FOLDER, INCLUDED
from os_sdlc.ledger.location import Location, main_checkout_of
from os_sdlc.system.checkouts import git_folder, is_checkout, is_python_environment, is_within
from os_sdlc.system.git import Git, GitFailed, git, git_entries, git_or_nothing
from os_sdlc.system.inputs import read_text
from os_sdlc.system.locks import discard
from os_sdlc.system.secret_values import values_in, write_note
from os_sdlc.worktrees.byproducts import noting_byproducts

LIST = ".worktreeinclude"
# Beyond these it is data, and not settings. Every handoff and log is searched for each value.
_MOST_FILES, _MOST_VALUES = 100, 500
_UNTRACKED = ("ls-files", "--others", "--ignored")
_MAX_LIST_BYTES = 1 << 20
_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta", "bin", "include", "lib", "lib64")


class MissingSubmodule(Problem):
    """A submodule can't be brought to the commit that is recorded for it."""


def included_digest(source: str) -> str:
    """It differs once `copy_included` would copy anything else."""
    digest = sha256()
    for path in included_in(source) if is_checkout(source) else ():
        with suppress(OSError), open(os.path.join(source, path), "rb") as file:
            digest.update(os.fsencode(path) + file_digest(file, "sha256").digest())
    return digest.hexdigest()


def copy_included(source: str, worktree: str) -> list[str]:
    """Copy from the checkout `source`, and return warnings. Nothing in the worktree is replaced."""
    if not (paths := included_in(source)):
        return []
    homes = _virtual_environments(source, paths)
    warnings = [
        f"{LIST} names the virtual environment {each}, which was not copied, since it may import "
        f"the code in {source}; make one with `prepare`, such as: --prepare 'uv sync'"
        for each in sorted(set(homes.values()))
    ]
    with noting_byproducts(worktree):
        for path in (each for each in paths if each not in homes):
            original, copy = os.path.join(source, path), os.path.join(worktree, path)
            try:
                if not _make_folders(source, worktree, os.path.dirname(path)):
                    continue
                if os.path.lexists(copy):
                    continue
                if _is_a_link_out_of(source, original):  # as written, it would lead elsewhere
                    os.symlink(os.path.realpath(original), copy)
                else:
                    shutil.copy2(original, copy, follow_symlinks=False)
            except OSError as error:
                warnings.append(f"{LIST} names {path}, which was not copied: {error.strerror}")
    return warnings


def _is_a_link_out_of(checkout: str, path: str) -> bool:
    if not os.path.islink(path) or os.path.isabs(target := os.readlink(path)):
        return False
    return not is_within(os.path.normpath(os.path.join(os.path.dirname(path), target)), checkout)


def note_included(location: Location, repository: str | None) -> None:
    """From now on, the included files' values are hidden in all that is logged or stored."""
    checkout = repository and main_checkout_of(repository)
    if not (checkout and is_checkout(checkout) and os.path.isfile(os.path.join(checkout, LIST))):
        return
    # What is wrong with the list is said when it is copied. A sandbox may not let us write.
    with suppress(OSError, Problem):
        files: dict[str, set[str]] = {}
        for path in sorted(holding_secrets_in(checkout), key=lambda each: each.count("/"))[
            :_MOST_FILES
        ]:
            if 0 < len(found := set(values_in(os.path.join(checkout, path)))) <= _MOST_VALUES:
                files[path] = found
        values, committed = sorted(set().union(*files.values())), ""
        with suppress(Problem):  # it found none, or there is no commit
            search = ("grep", "--text", "--only-matching", "-h", "--fixed-strings", "-f", "-")
            committed = (
                Git(checkout)(*search, "HEAD", "--", stdin="\n".join(values)) if values else ""
            )
        # Hiding a folder's name would break each path that a handoff gives.
        public = [
            each
            for each in values
            if each in committed or (each[0] == "/" and os.path.exists(each))
        ]
        write_note(location.subfolder(INCLUDED), checkout, list(files), public)


def included_in(source: str) -> list[str]:
    if not (named := _named_in(source)):
        return []
    ignored = set(git_entries(source, *_UNTRACKED, "--exclude-standard"))
    return [path for path in named if path in ignored]


def holding_secrets_in(source: str) -> list[str]:
    """Also those that git no longer ignores, since any task may edit .gitignore."""
    return [path for path in _named_in(source) if "node_modules/" not in path]


def _named_in(source: str) -> list[str]:
    patterns = os.path.join(source, LIST)
    if not os.path.isfile(patterns):
        return []
    text = read_text(patterns, _MAX_LIST_BYTES, "list")
    # Git would take the file itself for a list of nothing, if its lines end in a lone CR.
    with tempfile.NamedTemporaryFile(prefix="os-sdlc-", buffering=0) as lines:
        lines.write(b"\n".join(text.encode().splitlines()) + b"\n")
        named = git_entries(source, *_UNTRACKED, f"--exclude-from={lines.name}")
    # Git lists a nested repository or worktree as a folder, and does not look inside.
    files = (path for path in named if not path.endswith("/"))
    return [path for path in files if FOLDER not in path.split("/")]


def _make_folders(source: str, worktree: str, folder: str) -> bool:
    """As private as the originals. False if a link is on the way, which may lead anywhere."""
    if not folder:
        return True
    made = os.path.join(worktree, folder)
    if not _make_folders(source, worktree, os.path.dirname(folder)) or os.path.islink(made):
        return False
    if not os.path.isdir(made):
        os.mkdir(made)
        os.chmod(made, os.stat(os.path.join(source, folder)).st_mode | 0o700)
    return True


def _virtual_environments(source: str, paths: list[str]) -> dict[str, str]:
    """For each path that is in a virtual environment, or is a link to one: that environment."""

    @cache
    def around(path: str) -> str | None:
        if not path:
            return None
        is_one = is_python_environment(os.path.join(source, path))
        return around(os.path.dirname(path)) or (path if is_one else None)

    homes = {path: home for path in paths if (home := around(path))}
    if is_python_environment(source):  # as after `python -m venv .`
        homes |= {path: "." for path in paths if path.split("/")[0] in _OF_AN_ENVIRONMENT}
    return homes


def fill_submodules(worktree: str, source: str, locks: Sequence[int] = ()) -> list[str]:
    """Check each out at its recorded commit. Return a warning for each that stays empty.

    Those that the checkout `source` has are cloned from there: that needs no network, and has the
    commits that were never pushed. Without `--init`, the repository's settings stay as they are.
    """
    warnings = []
    for name, path in _declared(worktree).items():
        there, here = os.path.join(source, path), os.path.join(worktree, path)
        if not os.path.isdir(here):  # it is left out by a sparse checkout, or only declared
            continue
        borrowed = is_checkout(there) and not is_checkout(here)
        settings = ["-c", f"submodule.{name}.active=true"]
        if borrowed:
            settings += ["-c", f"submodule.{name}.url={there}", "-c", "protocol.file.allow=always"]
        try:
            git(worktree, *settings, "submodule", "--quiet", "update", "--", path, locks=locks)
        except GitFailed as failure:
            warnings.append(f"the submodule {path} was not filled: {failure.message}")
        if is_checkout(here):
            if borrowed and (origin := git_or_nothing(there, "config", "remote.origin.url")):
                git(here, "config", "remote.origin.url", origin)
            warnings += fill_submodules(here, there, locks)
    return warnings


def update_submodules(git: Git, source: str) -> None:
    """One left at its old commit would look like the task's change, and undo the base's."""
    if not fill_submodules(git.directory, source, git.locks):
        return
    for path in _stale_submodules(git):  # the commit may be only in the user's checkout
        fetch = ("fetch", "--quiet", "--no-tags", os.path.join(source, path))
        # Under a ref, or git would not believe that it has the commit.
        wanted = f"+{git('rev-parse', f':0:{path}')}:refs/os-sdlc/base"
        git.at(os.path.join(git.directory, path)).answer(*fetch, wanted)
    warnings = fill_submodules(git.directory, source, git.locks)
    if _stale_submodules(git):
        remedy = "push that commit of the submodule, or fetch it into your own checkout of it"
        raise MissingSubmodule("blocked", "; ".join(warnings), remedy)


def _stale_submodules(git: Git) -> list[str]:
    changed = git.entries("diff-files", "--name-status", "--ignore-submodules=dirty")
    states = list(zip(changed[::2], changed[1::2], strict=True))
    unmerged = {path for state, path in states if state == "U"}
    top = git.directory
    return [path for _, path in states if path not in unmerged and is_checkout(f"{top}/{path}")]


def _declared(checkout: str) -> dict[str, str]:
    """Each submodule's path, by its name."""
    if not os.path.isfile(os.path.join(checkout, ".gitmodules")):
        return {}
    return _submodule_fields(Git(checkout), "path", "--file=.gitmodules")


def submodule_urls(git: Git, commit: str) -> dict[str, str | None]:
    """Each submodule's URL in that commit, by its path."""
    blob = f"--blob={commit}:.gitmodules"
    paths, urls = (_submodule_fields(git, field, blob) for field in ("path", "url"))
    return {path: urls.get(name) for name, path in paths.items()}


def _submodule_fields(git: Git, field: str, file_option: str) -> dict[str, str]:
    found = git.answer("config", "-z", file_option, "--get-regexp", rf"^submodule\..*\.{field}$")
    entries = (each.partition("\n") for each in found.split("\0"))
    return {
        key.removeprefix("submodule.").removesuffix(f".{field}"): value
        for key, _, value in entries
        if value
    }


def mark_furnished(worktree: str) -> None:
    open(_record(worktree, "furnished"), "wb").close()


def is_furnished(worktree: str) -> bool:
    return os.path.exists(_record(worktree, "furnished"))


def mark_prepared(worktree: str, command: str) -> None:
    with open(_record(worktree, "prepared"), "wb") as file:
        file.write(os.fsencode(command))


def mark_unprepared(worktree: str) -> None:
    discard(_record(worktree, "prepared"))


def is_prepared(worktree: str, command: str) -> bool:
    with suppress(OSError), open(_record(worktree, "prepared"), "rb") as file:
        return file.read() == os.fsencode(command)
    return False


def _record(worktree: str, name: str) -> str:
    return os.path.join(git_folder(worktree), f"os-sdlc-{name}")
