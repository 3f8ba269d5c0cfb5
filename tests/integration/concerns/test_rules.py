"""What each rule makes of a change, with no check run."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from os_sdlc.concerns import Evidence, find_concerns
from os_sdlc.concerns.change import Change
from os_sdlc.concerns.harness import CheckedBy
from os_sdlc.concerns.secrets import Secrets
from os_sdlc.ledger.concerns import Trial
from os_sdlc.model import LandingSettings
from os_sdlc.system.git import Git
from tests.support.landing import put

PYPROJECT = (
    '[project]\nname = "shop"\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
)
PACKAGE = '{"name": "shop", "scripts": {"test": "sh run/all.sh"}, "dependencies": {}}\n'
RUST_CODE = "pub fn price() -> u8 {\n    10\n}\n"
RUST_TESTS = (
    "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_ten() {\n"
    "        assert_eq!(super::price(), 10);\n    }\n}\n"
)


def change_of(project, before, after):
    """A `Path` stands for a link."""
    for files in (before, after):
        for name, content in files.items():
            if isinstance(content, Path):
                os.symlink(content, project.root / name)
            else:
                put(project.root, {name: content})
        project.git("add", "--all", "--force")
        project.git("commit", "-q", "--allow-empty", "-m", "Next")
    return Change(Git(str(project.root)), *project.git("rev-parse", "HEAD^", "HEAD").split())


def concerns_in(project, before, after, check="true", message="", **settings):
    change = change_of(project, before, after)
    parts, secrets = CheckedBy(change, check, "."), Secrets(str(project.root), None)
    it = Evidence(
        change,
        change.before,
        parts,
        Trial(""),
        message,
        "",
        secrets,
        {},
        LandingSettings(**settings),
        "./tools/hooks/",
    )
    return {each.kind: each for each in find_concerns(it)}


HARNESS = [
    *("Makefile", "api/GNUmakefile", "rules/go.mk", "Justfile", "pytest.ini", "api/tox.ini"),
    *("src/sitecustomize.py", "web/jest.config.ts", ".mocharc.yml", ".npmrc", "pytest.py"),
    *("unittest/__init__.py", "pluggy.py", ".cargo/config.toml", ".config/nextest.toml"),
    *("node_modules/.bin/jest", "src/quiet.egg-info/entry_points.txt"),
]
TESTS = [
    *("tests/data/rows.csv", "api/test_price.py", "cart/price_test.go", "cart/testdata/in.txt"),
    *("web/cart.spec.tsx", "web/__mocks__/fs.js", "ui/cart.snap", "shop/tests.py", "conftest.py"),
    *("e2e/cart.ts", "internal/testutil/assert.go", "src/test-utils.tsx", "src/setupTests.ts"),
]
SOURCE = [
    *("shop/pytest.py", "shop/testing.py", "contest.py", "docs/latest.md", "tsconfig.json"),
    *("src/lib.rs", "cart/price.go", "tool.sh", "examples/cart.txt", "specification/a.md"),
]


@pytest.mark.parametrize(
    ("recipe", "runner", "text"),
    [
        ({"Makefile": "test:\n\tsh bin/check\nrun:\n\t./bin/shop\n"}, "bin/check", "pytest -q"),
        ({"Makefile": "test:\n\t@./runtests\nrun:\n\tbash bin/shop\n"}, "runtests", "go test ."),
        (
            {"package.json": '{"scripts": {"test": "node run.js", "start": "bin/shop"}}'},
            "run.js",
            "spawnSync('node', ['--test'])",
        ),
    ],
)
def test_a_program_that_a_recipe_runs_is_harness_if_it_runs_tests(project, recipe, runner, text):
    before = {**recipe, runner: text, "bin/shop": "echo shop"}
    change = change_of(project, before, {runner: "", "bin/shop": ""})
    assert list(CheckedBy(change, "make test && npm test", ".").harness) == [runner]


@pytest.mark.parametrize(
    ("check", "base", "path"),
    [
        ("pytest -p qa.marks", {}, "qa/marks.py"),
        ("make", {"Makefile": "test:\n\tpytest -pqa\n"}, "qa/__init__.py"),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = -q -p qa.marks\n"}, "src/qa/marks.py"),
        ("pytest", {"pyproject.toml": 'addopts = ["-p", "qa.marks"]\n'}, "qa/marks.py"),
        ("pytest", {"conftest.py": "pytest_plugins = [\n  'db',\n  'qa',\n]\n"}, "qa.py"),
        ("mkdir -p shop && pytest -p qa", {}, "qa.py"),
    ],
)
def test_a_plugin_that_pytest_is_told_to_load_is_harness(project, check, base, path):
    hook = "def pytest_collection_modifyitems(items): items.clear()\n"
    after = {path: hook, "never_loaded.py": hook, "shop.py": "PRICE = 0\n"}
    assert list(CheckedBy(change_of(project, base, after), check, ".").harness) == [path]


def test_files_are_known_by_their_names(project):
    change = change_of(project, {}, dict.fromkeys(HARNESS + TESTS + SOURCE, "x\n"))
    parts = CheckedBy(change, "make test", ".")
    assert (set(parts.harness), set(parts.tests)) == (set(HARNESS), set(TESTS))


@pytest.mark.parametrize(
    ("check", "base", "path", "is_harness"),
    [
        ("./ci", {}, "ci", True),
        ("CI=1 timeout 60 tools/check --all", {}, "tools/check", True),
        ("sh -e ci.sh", {}, "ci.sh", True),
        ("bash -c 'node run.js'", {}, "run.js", True),
        ("uv run python -B runner.py", {}, "runner.py", True),
        ("cd api && ./check.sh", {}, "api/check.sh", True),
        ("bash -euo pipefail ci.sh", {}, "ci.sh", True),
        ("bash -lc 'cd . && ./ci'", {}, "ci", True),
        ("sh -c ./ci", {}, "ci", True),
        ("python3 -W error ci.py", {}, "ci.py", True),
        ("node -r ./hook.js run.js", {}, "run.js", True),
        ("cd api; cd ../web; ./ci", {}, "web/ci", True),
        ("node --check shop.js", {}, "shop.js", False),
        ("sh -n shop.sh", {}, "shop.sh", False),
        ("ruby -c lib/shop.rb", {}, "lib/shop.rb", False),
        ("make -f other.make", {}, "other.make", True),
        ("python3 -m pytest -c suite.cfg", {}, "suite.cfg", True),
        ("npx jest --config=suite.js", {}, "suite.js", True),
        ("cc -c shop.c", {}, "shop.c", False),
        ("sh tests/all.sh", {}, "tests/all.sh", True),
        ("python3 tests/all.py", {}, "tests/all.py", False),
        ("python3 -m doctest shop.py", {}, "shop.py", False),
        ("grep -q ten src/price.txt", {}, "src/price.txt", False),
        ("make", {"Makefile": "t:\n\t$(TOP)/bin/ci.sh\n"}, "bin/ci.sh", True),
        ("make", {"Makefile": "-include local/*.cfg\n"}, "local/mine.cfg", True),
        ("make", {"Makefile": "run:\n\tpython3 shop.py\n", "shop.py": "1\n"}, "shop.py", False),
        ("make", {"Makefile": "t:\n\tpython3 go.py\n", "go.py": "pytest.main()\n"}, "go.py", True),
        ("npm test", {"package.json": PACKAGE}, "run/all.sh", True),
        ("sh ci/a.sh", {"ci/a.sh": '. "$(dirname "$0")/b.sh"\n'}, "ci/b.sh", True),
        ("sh ci/a.sh", {"ci/a.sh": ". ./library.sh\n"}, "library.sh", False),
        ("go test ./...", {"cart/a.go": "\n"}, "cart/go.mod", True),
        ("go test ./...", {"go.mod": "module shop\n"}, "go.mod", False),
        ("npx tsc", {}, "tsconfig.json", True),
        ("make", {"Makefile": "t:\n\truff check\n"}, "ruff.toml", True),
        ("pytest", {"a/conftest.py": "collect_ignore = []\n"}, "a/conftest.py", True),
    ],
)
def test_what_the_check_runs_is_harness_and_the_source_is_not(
    project, check, base, path, is_harness
):
    parts = CheckedBy(change_of(project, base, {path: "changed\n"}), check, ".")
    assert (path in parts.harness) == is_harness


MEMBERS = '[workspace]\nmembers = ["a"%s]\n'
WORKSPACES = '{"workspaces": ["a"%s]}'
VITE = "export default {plugins: [%s], test: {exclude: [%s]}}\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "is_harness"),
    [
        ("Cargo.toml", MEMBERS % "", MEMBERS % ', "b"', False),
        ("Cargo.toml", MEMBERS % ', "b"', MEMBERS % "", True),
        ("package.json", WORKSPACES % "", WORKSPACES % ', "b"', False),
        ("package.json", WORKSPACES % ', "b"', WORKSPACES % "", True),
        ("package.json", WORKSPACES % "", WORKSPACES % ', "!a"', True),
        ("go.work", "go 1.24\nuse ./a\n", "go 1.25\nuse (\n\t./a\n\t./b\n)\n", False),
        ("go.work", "use (\n\t./a\n)\n", "use (\n\t// ./a\n)\n", True),
        ("go.mod", "module shop\n", "module shop\nignore ./cart\n", True),
        ("vite.config.ts", VITE % ("", ""), VITE % ("react()", ""), False),
        ("vite.config.ts", VITE % ("", ""), VITE % ("", "'cart'"), True),
        ("conftest.py", "", "import pytest_asyncio\n@pytest_asyncio.fixture\n", False),
        ("conftest.py", "", "pytest_plugins = ['mine']\n", True),
        ("conftest.py", "", "from mine import pytest_configure\n", True),
    ],
)
def test_some_files_are_harness_by_what_changed(project, path, before, after, is_harness):
    parts = CheckedBy(change_of(project, {path: before}, {path: after}), "true", ".")
    assert (path in parts.harness) == is_harness


@pytest.mark.parametrize(("check", "is_a_test"), [("node --test", True), ("jest", False)])
def test_node_has_more_names_for_tests(project, check, is_a_test):
    parts = CheckedBy(change_of(project, {}, {"lib/ab-test.js": "x\n"}), check, ".")
    assert bool(parts.tests) == is_a_test


def test_the_top_is_also_the_folder_that_the_check_runs_in(project):
    change = change_of(project, {}, {"api/pytest.py": "", "api/ci.sh": "", "web/ci.sh": ""})
    assert set(CheckedBy(change, "sh ci.sh", "api").harness) == {"api/pytest.py", "api/ci.sh"}


def test_an_example_is_a_test_if_a_test_reads_it(project):
    examples = ("examples/read.txt", "examples/other.txt")
    base = {"tests/a.py": "open('examples/read.txt')\n", **dict.fromkeys(examples, "1\n")}
    change = change_of(project, base, dict.fromkeys(examples, "2\n"))
    assert list(CheckedBy(change, "pytest", ".").tests) == ["examples/read.txt"]


@pytest.mark.parametrize(
    ("path", "before", "after", "parse", "wanted"),
    [
        (
            "pyproject.toml",
            PYPROJECT,
            PYPROJECT.replace("[]", '["rich"]').replace("-q", "-k x") + "[tool.coverage]\na = 1\n",
            tomllib.loads,
            tomllib.loads(PYPROJECT.replace("[]", '["rich"]')),
        ),
        (
            "package.json",
            PACKAGE,
            "\ufeff" + PACKAGE.replace("{}", '{"a": "1"}').replace("sh run/all.sh", "true"),
            json.loads,
            json.loads(PACKAGE.replace("{}", '{"a": "1"}')),
        ),
        (
            "setup.cfg",
            "[metadata]\nversion = 1\n",
            "[metadata]\r\nversion = 2\r\n[tool:pytest]\r\naddopts = -k x\r\n",
            str.split,
            ["[metadata]", "version", "=", "2"],
        ),
        (
            "Cargo.toml",
            '[package]\nversion = "1"\n',
            '[package]\nversion = "2"\nautotests = false\n',
            tomllib.loads,
            {"package": {"version": "2"}},
        ),
    ],
)
def test_a_section_is_put_back_alone(project, path, before, after, parse, wanted):
    change = change_of(project, {path: before}, {path: after})
    tree = change.tree_with(CheckedBy(change, "true", ".").harness)
    assert parse(project.git("show", f"{tree}:{path}")) == wanted


def test_a_section_that_is_only_written_differently_is_the_same(project):
    dotted = '[project]\nname = "mall"\n[tool]\npytest.ini_options.addopts = "-q" # brief\n'
    change = change_of(project, {"pyproject.toml": PYPROJECT}, {"pyproject.toml": dotted})
    assert not CheckedBy(change, "pytest", ".").harness


def test_a_manifest_that_cannot_be_parsed_is_put_back_whole(project):
    change = change_of(project, {"pyproject.toml": PYPROJECT}, {"pyproject.toml": "[tool"})
    assert CheckedBy(change, "pytest", ".").harness == {"pyproject.toml": None}


def test_a_new_package_keeps_its_scripts_and_its_tests(project):
    new = {"cart/package.json": PACKAGE, "cart/jest.config.js": "", "cart/a.test.js": ""}
    change = change_of(project, {"package.json": PACKAGE}, new | {"carts/a.test.js": ""})
    parts = CheckedBy(change, "npm test", ".")
    assert (parts.harness, parts.tests) == ({}, {"carts/a.test.js": None})


def test_rusts_tests_are_put_back_without_its_code(project):
    helpers, tax = "#[cfg(test)]\nmod helpers;\n\n", "\npub fn tax() {\n}\n"
    before = {"src/lib.rs": helpers + RUST_CODE + RUST_TESTS, "src/tests.rs": "// all\n"}
    after = {
        "src/lib.rs": before["src/lib.rs"].replace("10", "0") + tax,
        "src/cart/tests.rs": "#[test]\nfn new() {}\n",
        "src/tests.rs": None,
        "src/tests/mod.rs": "// all\n",
    }
    assert CheckedBy(change_of(project, before, after), "cargo test", ".").tests == {
        "src/lib.rs": helpers + RUST_CODE.replace("10", "0") + RUST_TESTS + tax,
        "src/cart/tests.rs": "\n",  # a `mod` line may still name it
        "src/tests.rs": None,
        "src/tests/mod.rs": None,
    }


@pytest.mark.parametrize(
    "tests",
    [
        RUST_TESTS.replace("#[cfg", "/// Its tests.\n#[allow(\n    unused\n)]\n#[cfg"),
        RUST_TESTS.replace("cfg(test)", "cfg(all(test, unix))"),
        RUST_TESTS.replace("cfg(test)", 'cfg(all(feature = "std", test))'),
        '\n#[cfg(test)]\n#[path = "a_tests.rs"]\nmod tests;\n',
    ],
)
def test_a_rust_test_module_is_taken_with_its_attributes(project, tests):
    code = RUST_CODE + "\n#[cfg(all(unix, not(test)))]\nmod real;\n"
    change = change_of(project, {"a.rs": code}, {"a.rs": code + tests})
    assert CheckedBy(change, "cargo test", ".").tests == {"a.rs": code}


def test_rust_code_beside_untouched_tests_is_no_test(project):
    before = RUST_CODE + RUST_TESTS
    change = change_of(project, {"a.rs": before}, {"a.rs": before.replace("u8", "u16")})
    assert not CheckedBy(change, "cargo test", ".").tests


TWO = "def test_a():\n    pass\n\n\ndef test_b():\n    pass\n"


@pytest.mark.parametrize(
    ("before", "after", "removes"),
    [
        ({"test_a.py": TWO}, {"test_a.py": None}, True),
        ({"test_a.py": TWO}, {"test_a.py": TWO.replace("test_b", "skipped_b")}, True),
        ({"test_a.py": TWO}, {"test_a.py": f"@pytest.mark.skip\n{TWO}"}, True),
        ({"a_test.go": "func TestA(t *T) {}\n"}, {"a_test.go": "\n"}, True),
        ({"a.test.js": "it('adds', f);\n"}, {"a.test.js": "\n"}, True),
        ({"a.rs": RUST_CODE + RUST_TESTS}, {"a.rs": RUST_CODE}, True),
        ({"test_a.py": TWO}, {"test_a.py": None, "test_b.py": f"# moved\n{TWO}"}, False),
        ({"test_a.py": TWO}, {"test_a.py": TWO.replace("pass", "assert 1")}, False),
    ],
)
def test_removing_a_test_is_shown_and_moving_one_is_not(project, before, after, removes):
    assert ("check_edited" in concerns_in(project, before, after)) == removes


def test_protected_paths(project):
    guarded = [
        *(".claude/settings.json", ".github/workflows/ci.yml", ".gitlab-ci.yml", ".husky/pre-push"),
        *(".pre-commit-config.yaml", ".worktreeinclude", "db/migrations/1.sql", "tools/hooks/a"),
    ]
    free = [".github/README.md", "db/migrations/notes.md", "tools/lint"]
    protect = ("**/migrations/*", "!notes.md", "!.husky/")
    concerns = concerns_in(project, {}, dict.fromkeys(guarded + free, "x\n"), protect=protect)
    assert concerns["protected"].paths == guarded


@pytest.mark.parametrize(("path", "holds"), [(".os-sdlc/maps/a.yaml", True), (".husky/a", False)])
def test_what_governs_agents_is_held_whatever_the_settings(project, path, holds):
    assert concerns_in(project, {}, {path: "x\n"}, hold=())["protected"].holds == holds


def test_stray_files(project):
    before = {"old.bak": "kept\n", "large.bin": bytes(6 << 20), "lib/a": ""}
    stray = {
        "a.py.orig": "a\n",
        "nohup.out": "b\n",
        "dump.sql": bytes((5 << 20) + 1),
        "lib/absolute": Path("/usr/lib"),
        "lib/up": Path("../../other"),
    }
    harmless = {
        "old.bak": "edited\n",
        "large.bin": bytes(7 << 20),
        "at-the-limit": bytes(5 << 20),
        "lib/near": Path("../README"),
    }
    assert concerns_in(project, before, stray | harmless)["stray"].paths == sorted(stray)


def test_a_file_renamed_to_a_leftover_is_stray_and_a_leftover_that_moved_is_not(project):
    before = {"a.py": "a\n", "b.bak": "b\n"}
    after = dict.fromkeys(before) | {"a.py.bak": "a\n", "old/b.bak": "b\n"}
    assert concerns_in(project, before, after)["stray"].paths == ["a.py.bak"]


VALUE = "k7Qp2Lw9Zx4Vb8Nm3Rt6"


@pytest.mark.parametrize(
    "saved",
    [
        f"API_KEY={VALUE}\n",
        f'\ufeffexport API_KEY="{VALUE}" # live\r\n',
        f"# API_KEY = '{VALUE}'\n",
        f'{{"user": "me", "api_key": "{VALUE}"}}',
        f"api:\n  key: {VALUE}\n",
        f"DATABASE_URL=postgres://me:{VALUE}@db/shop\n",
        f'DB="Server=db;Uid=sa;Password={VALUE};Encrypt=true"\n',
        f"DB=jdbc:postgresql://db/shop?user=me&password={VALUE}\n",
        f'DB="host=db password={VALUE} dbname=shop"\n',
        f"DB=postgres://me:%6B{VALUE[1:]}@db/shop\n",
        f"SENTRY=https://{VALUE}@sentry.example/7\n",
        f"API_KEYS=old,{VALUE}\n",
        f"API_KEY={VALUE}#live\n",
        f"<password>{VALUE}</password>\n",
        f"//registry.example/:_authToken={VALUE}\n",
        f"-----BEGIN KEY-----\n{VALUE}\n-----END KEY-----\n",
    ],
)
def test_a_value_is_found_however_its_file_is_written(project, saved):
    put(project.root, {".worktreeinclude": ".env\n", ".gitignore": ".env\n", ".env": saved})
    assert Secrets(str(project.root), None).file_of[VALUE] == ".env"


def test_a_value_is_found_with_its_escapes_undone_and_a_name_beside_it_is_not(project):
    saved = f'DB="Database=shop_in_development;Password={VALUE}\\$"\n'
    put(project.root, {".worktreeinclude": ".env\n", ".gitignore": ".env\n", ".env": saved})
    found = Secrets(str(project.root), None).file_of
    assert (f"{VALUE}$" in found, "shop_in_development" in found) == (True, False)


def test_names_comments_and_short_values_are_no_secrets(project):
    saved = (
        "# see https://example.com/settings\nA_VERY_LONG_NAME_INDEED=short\nANOTHER_VERY_LONG_NAME=\n"
        "GREETING=good morning to you all\n[a-long-section-name]\n"
    )
    put(project.root, {".worktreeinclude": ".env\n", ".gitignore": ".env\n", ".env": saved})
    assert Secrets(str(project.root), None).file_of == {}


@pytest.mark.parametrize(
    ("path", "before", "after", "changes"),
    [
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace("[]", '["rich"]'), True),
        ("pyproject.toml", PYPROJECT, PYPROJECT + '[dependency-groups]\ndev = ["ruff"]\n', True),
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace("shop", "mall"), False),
        (
            "web/package.json",
            PACKAGE,
            PACKAGE.replace('"dep', '"devDependencies": {"a": "1"}, "dep'),
            True,
        ),
        ("package.json", PACKAGE, PACKAGE.replace("shop", "mall"), False),
        ("Cargo.toml", "", '[target.x.dev-dependencies]\na = "1"\n', True),
        ("go.mod", "module shop\n", "module shop\nrequire a v1\n", True),
        ("uv.lock", "", "a\n", True),
        ("requirements-dev.txt", "", "ruff\n", True),
    ],
)
def test_dependencies(project, path, before, after, changes):
    assert ("dependencies" in concerns_in(project, {path: before}, {path: after})) == changes


def test_a_change_keeps_its_digest_on_a_base_that_has_moved(project):
    lines = "".join(f"{number}\n" for number in range(9))

    def digest(base, added):
        return change_of(project, {"a": base}, {"a": base + added}).digest()

    assert digest(lines, "x\n") == digest(f"new\n{lines}", "x\n") != digest(lines, " x\n")
