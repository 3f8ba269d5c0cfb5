"""Concerns: facts about a task's change that a person would want to know, found with no model.

Each kind is one function, named in `KINDS`. It gets the evidence, and returns what it has found, if
anything. A new kind is shown everywhere; to hold work by default, add it to `LandingSettings.hold`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from os_sdlc.concerns.change import LINK, Change
from os_sdlc.concerns.harness import CheckedBy, Names
from os_sdlc.concerns.manifests import Manifest, rust_tests_in
from os_sdlc.concerns.secrets import Secrets
from os_sdlc.hosts.registry import settings_paths
from os_sdlc.ledger.concerns import HARNESS, TESTS, Found, Trial
from os_sdlc.model import LandingSettings
from os_sdlc.system.checkouts import is_among
from os_sdlc.text import MIB


class Evidence(NamedTuple):
    change: Change
    base: str  # the commit that it would land on
    checked_by: CheckedBy
    trial: Trial | None  # how the check went with the base's harness and tests; None if not tried
    message: str  # of its commit
    drafts: str  # the log of the agents' own commits, if those reach the base
    secrets: Secrets
    unreviewed: dict[str, str]  # for each file that a read-only step edited, that step
    settings: LandingSettings
    hooks_path: str = ""  # `core.hooksPath`


class Finding(NamedTuple):
    paths: Sequence[str]
    detail: str
    log: str | None = None
    rests_on: Sequence[str] = ()  # other paths; an approval also lapses if these change
    text: str = ""  # or if this does
    is_always_held: bool = False


def check_weakened(it: Evidence) -> Finding | None:
    if not (it.trial and it.trial.blames == HARNESS):
        return None
    detail = f"it passes only because it altered what the check runs\n{it.trial.failing_lines}"
    return Finding([*it.checked_by.harness], detail, it.trial.log, [*it.checked_by.tests])


def tests_changed(it: Evidence) -> Finding | None:
    if not (it.trial and it.trial.blames == TESTS):
        return None
    detail = f"it fails the tests as the base has them\n{it.trial.failing_lines}"
    return Finding([*it.checked_by.tests], detail, it.trial.log, [*it.checked_by.harness])


_HOOKS_AND_CI = Names("""
    .worktreeinclude .husky/ .githooks/ .pre-commit-config.yaml lefthook.y*ml .lefthook*
    /.github/workflows/ /.github/actions/ /.gitlab-ci.yml /.gitlab/ci/ /.circleci/ /.buildkite/
    /.gitea/workflows/ /.forgejo/workflows/ /.woodpecker* /.drone.yml /.travis.yml /.cirrus.yml
    /.ci/ jenkinsfile /azure-pipelines*.yml /bitbucket-pipelines.yml /appveyor.yml /.appveyor.yml
""")


def protected(it: Evidence) -> Finding | None:
    if not (paths := protected_among(it.change.files, it.settings, it.hooks_path)):
        return None
    of_agents = settings_paths()
    governs = any(is_among(path, of_agents) for path in paths)
    what = "settings that govern agents" if governs else "CI, git hooks or protected paths"
    return Finding(paths, f"it changes {what}", is_always_held=governs)


def protected_among(paths: Iterable[str], settings: LandingSettings, hooks_path: str) -> list[str]:
    of_agents, hooks = settings_paths(), f"{os.path.normpath(hooks_path)}/"
    chosen = GitIgnoreSpec.from_lines(settings.protect)
    return sorted(
        path
        for path in paths
        if is_among(path, of_agents)
        or path in _HOOKS_AND_CI
        or path.startswith(hooks)
        or chosen.match_file(path)
    )


_LARGEST_FILE = 5 * MIB


def secret(it: Evidence) -> Finding | None:
    if not it.secrets.file_of:
        return None
    change = it.change
    small = (path for path, _, new in change.files.values() if change.size_of(new) <= _LARGEST_FILE)
    texts = {path: change.new(path) for path in small}
    elsewhere = {"its commit message": it.message, "an earlier commit of its own": it.drafts}
    whole = "\n".join([*texts.values(), *elsewhere.values()])
    if not (values := it.secrets.new_in(whole, change.git, change.before, it.base)):
        return None
    paths = [path for path, text in texts.items() if any(each in text for each in values)]
    places = [name for name, text in elsewhere.items() if any(each in text for each in values)]
    sources = ", ".join(sorted({it.secrets.file_of[each] for each in values}))
    where = " and ".join(["these files", *places] if paths else places)
    return Finding(paths, f"it puts a value from {sources} in {where}", text=f"{values} {places}")


_LEFTOVERS = Names("*.orig *.rej *.bak *~ .*.sw[op] nohup.out npm-debug.log* .ds_store")


def stray(it: Evidence) -> Finding | None:
    change, added = it.change, set(it.change.added())
    moved = {old for path, old, new in change.files.values() if not new and _is_left_over(path)}
    found = {}
    for path, old, new in change.files.values():
        if new and new.startswith(LINK) and _leads_outside(path, change.new(path)):
            found[path] = "a link that leads out of the repository"
        elif (old or path in added) and change.size_of(new) > _LARGEST_FILE >= change.size_of(old):
            found[path] = "a file over 5 MiB outside LFS"
        elif not old and _is_left_over(path) and new not in moved:
            found[path] = "a leftover file"
    what = ", and ".join(dict.fromkeys(found.values()))
    return Finding([*found], f"it adds {what}") if found else None


def _is_left_over(path: str) -> bool:
    return os.path.basename(path) in _LEFTOVERS


def _leads_outside(link: str, target: str) -> bool:
    reached = os.path.normpath(os.path.join(os.path.dirname(link), target))
    return reached.partition("/")[0] in ("", "..", ".git")


def unreviewed(it: Evidence) -> Finding | None:
    steps = ", ".join(dict.fromkeys(it.unreviewed.values()))
    detail = f"the read-only step {steps} edited it, and no later review has seen that"
    return Finding(sorted(it.unreviewed), detail) if it.unreviewed else None


_TEST_NAME = re.compile(
    r"""\bdef\ (test\w*) | \bfunc\ (?:\(.*?\)\ )?((?:Test|Fuzz|Example)\w*)
    | \#\[(?:\w+::)?test\][^{]*?\bfn\ (\w+) | \b(?:it|test)\W{0,3}\(\s*(['"`].+?['"`])\s*,""",
    re.VERBOSE,
)
_SKIP = re.compile(r"\.(skip|xfail|only|todo|Skip)\w*\b|\b(xit|xdescribe)\(|#\[ignore")


def check_edited(it: Evidence) -> Finding | None:
    if not it.trial or it.trial.blames:
        return None
    harness, with_fewer = [*it.checked_by.harness], _with_tests_removed(it)
    what = ["alters what the check runs"] * bool(harness) + ["removes tests"] * bool(with_fewer)
    detail = f"it {' and '.join(what)}, and passes without that too"
    return Finding([*harness, *with_fewer], detail) if what else None


def _with_tests_removed(it: Evidence) -> list[str]:
    """A test that moved to another file was not removed. One that is now skipped was."""
    change = it.change
    deleted = (path for path, each in change.files.items() if not each.new)
    tests = [*it.checked_by.tests]
    tests += [path for path in deleted if path.endswith(".rs") and rust_tests_in(change.old(path))]
    texts = {
        path: (change.old(path), change.new(path))
        for path in dict.fromkeys(tests)
        if max(map(change.size_of, change.files[path][1:])) <= _LARGEST_FILE
    }
    kept = {name for _, new in texts.values() for name in _TEST_NAME.findall(new)}
    entries = {change.files[path].new for path in tests}

    def has_fewer(path: str) -> bool:
        (old, new), entry = texts[path], change.files[path]
        if names := set(_TEST_NAME.findall(old)):
            return not names <= kept or len(_SKIP.findall(new)) > len(_SKIP.findall(old))
        return not entry.new and entry.old not in entries

    return list(filter(has_fewer, texts))


_LISTS_OF_DEPENDENCIES = Names("""
    uv.lock poetry.lock pdm.lock pylock*.toml pipfile pipfile.lock requirements*.txt
    requirements*.in constraints*.txt **/requirements/*.txt package-lock.json npm-shrinkwrap.json
    yarn.lock pnpm-lock.yaml bun.lock* deno.lock cargo.lock go.mod go.sum gemfile gemfile.lock
    composer.lock
""")
_SECTIONS_OF_DEPENDENCIES = {
    "pyproject.toml": (
        *("project.*dependencies", "dependency-groups", "build-system.requires"),
        *("tool.*.*dependencies", "tool.poetry.group", "tool.uv.sources", "tool.uv.index"),
    ),
    "setup.cfg": ("options.install_requires", "options?extras_require"),
    "package.json": ("*[dD]ependencies", "overrides", "resolutions", "pnpm.overrides"),
    "Cargo.toml": ("*dependencies", "workspace.dependencies", "target.*.*dependencies", "patch"),
    "composer.json": ("require*",),
}


def dependencies(it: Evidence) -> Finding | None:
    def has_others(path: str) -> bool:
        if not (sections := _SECTIONS_OF_DEPENDENCIES.get(os.path.basename(path))):
            return path in _LISTS_OF_DEPENDENCIES
        return Manifest(path, it.change.old(path), it.change.new(path)).differs_in(sections)

    paths = list(filter(has_others, it.change.files))
    return Finding(paths, "it changes the project's dependencies") if paths else None


def flaky(it: Evidence) -> Finding | None:
    """No change shows this one. Whoever runs a check again, and sees it pass, records it."""
    return None


KINDS: dict[str, Callable[[Evidence], Finding | None]] = {
    "check_weakened": check_weakened,
    "tests_changed": tests_changed,
    "protected": protected,
    "secret": secret,
    "stray": stray,
    "unreviewed": unreviewed,
    "check_edited": check_edited,
    "dependencies": dependencies,
    "flaky": flaky,
}


def find_concerns(it: Evidence) -> Iterator[Found]:
    for kind, find in KINDS.items():
        if finding := find(it):
            paths, detail, log, rests_on, text, is_always_held = finding
            entries = [(path, it.change.files.get(path)) for path in (*paths, *rests_on)]
            contents = [(path, each and (each.new or "deleted")) for path, each in entries]
            fingerprint = sha256(ascii([kind, contents, text]).encode()).hexdigest()
            holds = is_always_held or kind in it.settings.hold
            yield Found(kind, list(paths), detail.strip(), log, fingerprint, holds)
