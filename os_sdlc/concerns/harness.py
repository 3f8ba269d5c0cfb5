"""Which changed files are the harness, which decides what the check runs, and which are tests.

All else is the source, and must never be taken for either: with the source put back as the base has
it, the base's tests would pass whatever the task has broken.
"""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate, islice, pairwise

from pathspec import GitIgnoreSpec

from os_sdlc.concerns.change import Change
from os_sdlc.concerns.manifests import Manifest, rust_tests_in, with_old_rust_tests
from os_sdlc.system.shell import simple_commands

# For each path, the text that undoes its part of the change. None stands for the base's own file.
PutBack = dict[str, str | None]


class Names:
    """Patterns as in a .gitignore, written in lower case. They match a path in any case."""

    def __init__(self, patterns: str) -> None:
        self._spec = GitIgnoreSpec.from_lines(patterns.split())

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(path.lower())


_HARNESS = Names("""
    makefile gnumakefile *.mk justfile .justfile *.just taskfile.yml taskfile.yaml rakefile
    pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc
    sitecustomize.py usercustomize.py **/*.egg-info/entry_points.txt **/*.dist-info/entry_points.txt
    jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* .mocharc*
    playwright.config.* cypress.config.* karma.conf.* ava.config.* .nycrc* .c8rc* .taprc
    .npmrc bunfig.toml turbo.json .rspec phpunit.xml* nextest.toml
    **/node_modules/.bin/
""")
# Python finds these before the real ones, and Cargo reads its own from where it runs.
_AT_THE_TOP = Names("""
    /pytest.py /pytest/ /_pytest.py /_pytest/ /pluggy.py /pluggy/ /iniconfig.py /iniconfig/
    /unittest.py /unittest/ /doctest.py /.cargo/config*
""")
_SECTIONS = {
    "pyproject.toml": (
        *("tool.pytest", "tool.coverage", "tool.tox", "project.entry-points.pytest11"),
        *("tool.poe", "tool.pdm.scripts", "tool.hatch.envs.*.scripts", "tool.taskipy"),
    ),
    "setup.cfg": ("tool:pytest", "coverage:*", "tox:*", "testenv*"),
    "package.json": ("scripts", "jest", "mocha", "ava", "nyc", "c8"),
    "Cargo.toml": (
        *("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness"),
        *("profile.test", "workspace.default-members", "workspace.exclude"),
    ),
}
# A workspace may grow, and its new member must stay. Only one that loses a member is put back.
_MEMBERS = {"package.json": "workspaces", "Cargo.toml": "workspace.members"}
_GO_MEMBER = re.compile(r"(?m)^\s*(?:use\s+)?(\.\S*)")
_GO_IGNORES = re.compile(r"(?m)^ignore\s*(\([^)]*|\S+)")
_VITE_TESTS = re.compile(r"(?s)\btest\s*:.*")
# The settings of each are harness only if the check, or what it runs, names that tool.
_SETTINGS_OF = {
    "ruff": (Names("ruff.toml .ruff.toml"), "tool.ruff"),
    "mypy": (Names("mypy.ini .mypy.ini"), "tool.mypy mypy*"),
    "flake8": (Names(".flake8"), "flake8"),
    "pyright": (Names("pyrightconfig.json"), "tool.pyright"),
    "eslint": (Names("eslint.config.* .eslintrc* .eslintignore"), "eslintConfig"),
    "tsc": (Names("tsconfig*.json"), ""),
    "golangci-lint": (Names(".golangci.*"), ""),
    "clippy": (Names("clippy.toml .clippy.toml"), "lints workspace.lints"),
}
_TESTS = Names("""
    test/ tests/ __tests__/ spec/ e2e/ testdata/ __snapshots__/ __mocks__/ __fixtures__/ conftest.py
    test_*.py *_test.* *.test.* *.spec.* *_spec.rb test.* tests.* *_tests.rs *.snap *.golden
    testutil* test[-_]util* testhelper* test[-_]helper* setuptests.*
""")
_NODE_TESTS = Names("*-test.js *-test.[cm]js test-*.js test-*.[cm]js")  # for `node --test`
_PYTEST_HOOK = re.compile(r"(?:def|from .* import.*) pytest_|\bpytest_\w+ *[:=]|collect_ignore")
_PYTEST_PLUGINS = re.compile(r"""(?:[\s"'=]-p[ "',]*|pytest_plugins *= *)([\[(][^\])]*|\S+)""")
_PYTEST_SETTINGS = (
    *("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", "conftest.py"),
)
# What a test may compare its result with. It counts as a test if one of the base's names it.
_EXAMPLES = Names("examples/ fixtures/ golden/ expected/")
_DATA = Names("*.txt *.out *.json *.csv *.xml *.html")

_INTERPRETER = re.compile(
    r"(ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|run|g?make|just"
)
_TAKES_A_VALUE = re.compile(r"-[a-z]*o|-[WXr]|--(require|import|with|extra|group|project|env-file)")
_ONLY_PARSES = (("node", "-c"), ("ruby", "-c"), ("perl", "-c"), ("php", "-l"))
_SETTINGS_FLAGS = ("--config", "--config-file", "--rcfile", "--cov-config")
_SHELL_SCRIPT = re.compile(r"[\w./-]+\.sh\b")
_INCLUDE = re.compile(r"(?m)^[ \t]*(?:[-s]?include|import\??)[ \t]+([^#\n]+)")
_PYTHON_SCRIPT = re.compile(r"[\w./-]+\.py\b")
_PROGRAM = re.compile(
    r"(?m)(?:\b(?:sh|bash|node|tsx) +|(?:^\t[@-]?|[\"&;] *)(?=[\w.]+/))([\w./-]+)"
)
_LOADS_TESTS = re.compile(r"\bpytest\.main\(|\bTestLoader\b|\bdefaultTestLoader\b")
_NAMES_A_RUNNER = re.compile(
    r"\b(pytest|unittest|jest|vitest|mocha|node:test|(go|cargo|npm) test)\b|--test(?![\w-])"
)
# A target with a dot or a slash in its name is meant to be a file.
_RULE = re.compile(r"(?m)^(\.PHONY *|[\w -]+):(?!:?=)([^;#\n]*)")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_RECIPES = (*_MAKEFILES, "justfile", "Justfile", ".justfile")
_TOOLING = Names("scripts/ script/ ci/ .ci/")


class CheckedBy:
    """The parts of a change that are the harness, and the tests, of one check."""

    def __init__(self, change: Change, check: str, subfolder: str) -> None:
        self._change, self._check = change, check
        self._commands = simple_commands(check)
        moves = [
            folder
            for words in self._commands
            for word, folder in pairwise(words)
            if word in ("cd", "pushd", "-C", "--prefix", "--directory")
        ]
        # Each move may be from where the check began, or from where the one before led.
        tops = [".", *accumulate([subfolder, *moves], os.path.join)]
        tops += [os.path.join(subfolder, folder) for folder in moves]
        self._tops = list(dict.fromkeys(map(os.path.normpath, tops)))
        self.harness: PutBack = {}
        self.tests: PutBack = {}
        # npm runs the script of each package, and a new one's would fail without its tests.
        packages = (path for path in change.files if path.endswith("/package.json"))
        new = (path for path in packages if path not in _TESTS and self._is_in_a_new_folder(path))
        kept = tuple(f"{each}/" for each in map(os.path.dirname, new) if each not in self._tops)
        for path in change.files:
            if not path.startswith(kept) or path.endswith(".py"):  # pytest's hooks reach all tests
                self._sort(path)

    def trials(self) -> Iterator[tuple[PutBack, PutBack]]:
        """The harness and the tests to put back, for each run that the change must pass."""
        yield self.harness, self.tests
        # A program that the check runs by path may be the source itself, which must stay.
        programs = (path for path in self._what_it_runs if not path.endswith((".sh", ".mk")))
        edited = {path: text for path, text in self.tests.items() if self._change.files[path].old}
        if edited and any(path in self.harness and path not in _HARNESS for path in programs):
            yield {}, edited

    def _sort(self, path: str) -> None:
        change, (_, old, new) = self._change, self._change.files[path]
        if self._is_harness(path):
            self.harness[path] = None
        elif self._is_a_test(path):
            # A Rust file may be named by a `mod` line, which stays. It must find just one file.
            twins = path.replace("/mod.rs", ".rs"), path.replace(".rs", "/mod.rs")
            is_emptied = path.endswith(".rs") and not any(map(change.files_before.get, twins))
            self.tests[path] = "\n" if is_emptied and not old else None
        elif sections := self._sections_of(path):
            manifest = Manifest(path, change.old(path), change.new(path))
            if (members := _MEMBERS.get(os.path.basename(path))) and manifest.narrows(members):
                sections.append(members)
            if manifest.differs_in(sections):
                self.harness[path] = manifest.with_old(sections)
        elif path.endswith(".rs"):
            before, after = change.old(path), change.new(path)
            # Where a file is gone, its tests can't be put back without its code.
            if new and rust_tests_in(before) != rust_tests_in(after):
                self.tests[path] = with_old_rust_tests(before, after)

    def _is_harness(self, path: str) -> bool:
        name, versions = os.path.basename(path), (self._change.old, self._change.new)

        def found(pattern: re.Pattern[str]) -> list[set[str]]:
            return [set(pattern.findall(read(path))) for read in versions]

        if name == "conftest.py":
            return any(found(_PYTEST_HOOK))
        if name == "go.mod" and not self._change.files[path].old:
            return not self._is_in_a_new_folder(path)  # it takes its folder out of `go test ./...`
        if name == "go.work":
            return not set.issubset(*found(_GO_MEMBER))
        if name == "go.mod" or name.startswith("vite.config."):
            before, after = found(_GO_IGNORES if name == "go.mod" else _VITE_TESTS)
            return before != after
        return (
            path in _HARNESS
            or self._hides_a_make_target(path)
            or any(os.path.relpath(path, top) in _AT_THE_TOP for top in self._tops)
            or any(path in files for files, _ in self._tools)
            or any(path == each or fnmatchcase(path, each) for each in self._what_it_runs)
        )

    def _hides_a_make_target(self, path: str) -> bool:
        """Once a file or folder is called `test`, `make test` may do nothing."""
        return any(path == each or path.startswith(f"{each}/") for each in self._hideable_targets)

    @cached_property
    def _hideable_targets(self) -> list[str]:
        """The paths of those that the check makes, and that the base has no file for."""
        scripts = "\n".join([self._check, *map(self._change.old, self._what_it_runs)])
        if not {"make", "gmake"} & (words := set(re.findall(r"[\w-]+", scripts))):
            return []
        makefiles = "\n".join(map(self._change.old, self._at_each_top(_MAKEFILES)))
        return [
            path
            for path in self._at_each_top(_targets_made(makefiles, words))
            if path not in self._change.files_before and not self._base_has_folder(path)
        ]

    def _is_a_test(self, path: str) -> bool:
        if path in _TESTS or (path in _NODE_TESTS and "--test" in self._words):
            return True
        if not (path in _EXAMPLES and path in _DATA and self._change.files[path].old):
            return False
        search = ("grep", "-z", "--files-with-matches", "--fixed-strings", "-e", path)
        naming = self._change.git.answer(*search, self._change.before).split("\0")
        return any(each.partition(":")[2] in _TESTS for each in naming)

    def _sections_of(self, path: str) -> list[str]:
        if (name := os.path.basename(path)) not in _SECTIONS or self._is_in_a_new_folder(path):
            return []
        return [*_SECTIONS[name], *(each for _, named in self._tools for each in named.split())]

    def _is_in_a_new_folder(self, path: str) -> bool:
        """A new package has no check of the base's to weaken."""
        folder = os.path.dirname(path)
        return bool(folder) and not self._base_has_folder(folder)

    def _base_has_folder(self, folder: str) -> bool:
        return any(each.startswith(f"{folder}/") for each in self._change.files_before)

    @cached_property
    def _tools(self) -> list[tuple[Names, str]]:
        return [settings for tool, settings in _SETTINGS_OF.items() if tool in self._words]

    @cached_property
    def _words(self) -> set[str]:
        scripts = map(self._change.old, self._what_it_runs)
        return set(re.findall(r"[\w-]+", "\n".join([self._check, *self._recipes, *scripts])))

    @cached_property
    def _recipes(self) -> list[str]:
        """Both versions of the top Makefile, justfile and npm scripts."""
        versions = self._change.old, self._change.new
        recipes = [read(path) for path in self._at_each_top(_RECIPES) for read in versions]
        packages = [read(path) for path in self._at_each_top(["package.json"]) for read in versions]
        return [
            *recipes,
            *re.findall(r'"scripts"\s*:\s*\{((?:[^"}]|"(?:\\.|[^"\\])*")*)', "".join(packages)),
        ]

    @cached_property
    def _what_it_runs(self) -> set[str]:
        """Paths, or the patterns of an `include`."""
        read, recipes = self._change.old, "\n".join(self._recipes)
        run = self._at_each_top(name for words in self._commands for name in _files_run_by(words))
        included = (
            name.strip("'\"") for line in _INCLUDE.findall(recipes) for name in line.split()
        )
        found = {
            *(path for path in run if path.endswith(".sh") or path not in _TESTS),
            *self._at_each_top([*_SHELL_SCRIPT.findall(recipes), *included]),
        }
        # A Makefile may also run the program itself, so any other file must show what it is.
        named = self._at_each_top([*_PYTHON_SCRIPT.findall(recipes), *_PROGRAM.findall(recipes)])
        changed = (path for path in named if path in self._change.files and path not in _TESTS)
        found.update(path for path in changed if _runs_tests(path, read(path)))
        found.update(self._changed_pytest_plugins())
        # In a folder of tooling, one script may call the next. Elsewhere that may be the source.
        unread = [path for path in found if path in _TOOLING]
        while unread:
            names = _SHELL_SCRIPT.findall(read(script := unread.pop()))
            beside = (f"{os.path.dirname(script)}/{name.lstrip('/')}" for name in names)
            called = {*self._at_each_top(names), *map(os.path.normpath, beside)}
            unread += (more := [path for path in called - found if path in _TOOLING])
            found.update(more)
        return found

    def _changed_pytest_plugins(self) -> Iterator[str]:
        """Modules with hooks that `-p` or `pytest_plugins` loads."""
        change = self._change
        settings = [
            self._check,
            *self._recipes,
            *map(change.old, self._at_each_top(_PYTEST_SETTINGS)),
        ]
        modules = re.findall(r"[\w.]+", " ".join(_PYTEST_PLUGINS.findall("\n".join(settings))))
        for path in self._at_each_top(
            f"{folder}/{module.replace('.', '/')}{ending}"
            for module in modules
            for folder in (".", "src")
            for ending in (".py", "/__init__.py")
        ):
            if path in change.files and _PYTEST_HOOK.search(change.old(path) + change.new(path)):
                yield path

    def _at_each_top(self, names: Iterable[str]) -> list[str]:
        # A name may follow a variable, as in $(ROOT)/ci.sh.
        inner = [re.sub(r"^(\$\W?\w+\W?)?/", "", name) for name in names]
        return [os.path.normpath(f"{top}/{name}") for name in inner for top in self._tops]


def _runs_tests(path: str, text: str) -> bool:
    return bool((_LOADS_TESTS if path.endswith(".py") else _NAMES_A_RUNNER).search(text))


def _targets_made(makefile: str, words: set[str]) -> set[str]:
    """Those among the words, or else the first, and all that they need; but for the phony ones."""
    needs: dict[str, list[str]] = {}
    for targets, prerequisites in _RULE.findall(makefile.replace("\\\n", " ")):
        for target in targets.split():
            needs.setdefault(target, []).extend(prerequisites.split())
    phony = needs.pop(".PHONY", [])
    made = words & needs.keys() or set(islice(needs, 1))
    while more := {each for target in made for each in needs[target] if each in needs} - made:
        made |= more
    return made.difference(phony)


def _files_run_by(words: list[str]) -> Iterator[str]:
    """Of one command: a program named by path, what an interpreter is given, and its settings."""
    awaits_a_file = False
    yield from _settings_named_by(words)
    for index, (previous, word) in enumerate(pairwise(["", *words])):
        is_a_program = all(_leads_up_to_a_program(each) for each in words[:index])
        if (awaits_a_file or " " in word) and re.fullmatch("-[a-z]*c", previous):  # sh -ec SCRIPT
            yield from (name for each in simple_commands(word) for name in _files_run_by(each))
            awaits_a_file = False
        elif word in ("-m", "-n", "--check") or (previous, word) in _ONLY_PARSES:
            awaits_a_file = False  # what follows is a module, or source that is only parsed
        elif _INTERPRETER.fullmatch(os.path.basename(word)):
            awaits_a_file = True
        elif not word.startswith("-") and "=" not in word:
            if awaits_a_file or (is_a_program and "/" in word):
                yield word
            awaits_a_file = awaits_a_file and bool(_TAKES_A_VALUE.fullmatch(previous))


def _settings_named_by(words: list[str]) -> Iterator[str]:
    # To a compiler or an interpreter, -c names the source.
    has_short_flag = any(os.path.basename(word) in ("pytest", "jest", "vitest") for word in words)
    for flag, name in pairwise(part for word in words for part in word.split("=", 1)):
        names_settings = flag in _SETTINGS_FLAGS or (flag == "-c" and has_short_flag)
        if names_settings and os.path.basename(name) not in _SECTIONS:
            yield name


def _leads_up_to_a_program(word: str) -> bool:
    wrappers = ("env", "exec", "time", "timeout", "nice", "if", "then", "do", "else", "{")
    return word in wrappers or "=" in word or word[:1].isdigit()
