import os
import signal
import tempfile
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir

from os_sdlc.ledger.connection import Ledger
from tests.support import postgres, template_ledger
from tests.support.clocks import Machine
from tests.support.github import GitHub
from tests.support.landing import Shop
from tests.support.programs import CHECKOUT, PATH, SUITE_TMP, missing
from tests.support.project import Project
from tests.support.reviews import Reviews
from tests.support.session import Session

set_hypothesis_home_dir(os.path.join(SUITE_TMP, "os-sdlc-hypothesis"))
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# What a package index needs is kept, for the tests that install the product.
_KEPT = ("CI", "PIP_", "UV_", "SSL_", "REQUESTS_CA", "PYTEST_", "HTTP", "NO_PROXY")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the real home folder, a host on this machine, or the caller's own session.

    With no XDG_* variable left, the settings and the clean checkouts are in the test's own home.
    """
    for name in [name for name in os.environ if not name.upper().startswith(_KEPT)]:
        monkeypatch.delenv(name)
    for folder in ("home", "tmp"):
        (tmp_path / folder).mkdir()
    environment = {
        "HOME": tmp_path / "home",
        "TMPDIR": tmp_path / "tmp",
        "PATH": PATH,
        "LANG": "C.UTF-8",
        "COLUMNS": 80,
        "GIT_CONFIG_SYSTEM": CHECKOUT / "tests/support/gitconfig",
        "OS_SDLC_GATE_SLOTS": 4,
        **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def ledger_template(tmp_path_factory):
    return template_ledger.make_template(tmp_path_factory.mktemp("ledger"))


@pytest.fixture(autouse=True)
def quick_new_ledgers(ledger_template, monkeypatch, request):
    if not request.node.get_closest_marker("migrates"):
        template_ledger.copy_in_place_of_migrating(ledger_template, monkeypatch)


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    if not postgres.find_programs():
        missing("PostgreSQL")
    with postgres.Server(tmp_path_factory.getbasetemp()) as server:
        yield server


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A git repository, which is the current directory. Its ledger is the default file."""
    project = Project(tmp_path / "shop")
    monkeypatch.chdir(project.root)
    real_now = Ledger.now
    monkeypatch.setattr(Ledger, "now", lambda ledger: real_now(ledger) + project.ahead)
    yield project
    project.close()


@pytest.fixture
def url(postgres_server, monkeypatch):
    """An empty PostgreSQL database, which OS_SDLC_DB names."""
    monkeypatch.setenv("OS_SDLC_DB", address := postgres_server.new_database())
    return address


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def each_database(request):
    """Runs a test twice: with the default file, and with OS_SDLC_DB naming an empty database."""
    if request.param == "postgres":
        request.getfixturevalue("url")
    return request.param


@pytest.fixture
def session(project):
    return Session(project)


@pytest.fixture
def shop(project):
    return Shop(project)


@pytest.fixture
def github(shop, monkeypatch):
    """The remote `origin` is on it, and `gh` is on PATH."""
    with closing(GitHub(shop.project, monkeypatch)) as github:
        yield github


@pytest.fixture
def reviews(shop, github, monkeypatch):
    return Reviews(shop, github, monkeypatch)


@pytest.fixture
def machine(project, monkeypatch):
    return Machine(project, monkeypatch)


# Not for the session: while it lasts, Playwright's event loop keeps any other from running.
@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    from tests.support.browser import browser  # slow to import, and few tests need it

    with browser(tmp_path_factory.mktemp("browser")) as launched:
        yield launched


# The page holds back a click on a control that has just moved. Playwright waits for that to pass,
# but a refresh can come between its last look and its click, which has hit the right control.
AIM_TRUE = """addEventListener("click", ({isTrusted, target}) => {
    const control = target.closest("label")?.control ?? target.closest("[aria-disabled]");
    if (isTrusted && control) control.ariaDisabled = null;
}, true)"""


@pytest.fixture
def page(chromium):
    """In a profile of its own. An error in a script of ours, in any tab, fails the test."""
    with closing(chromium.new_context(viewport={"width": 1200, "height": 500})) as profile:
        profile.add_init_script(AIM_TRUE)
        errors = []
        profile.on("weberror", lambda each: errors.append(each.error))
        yield profile.new_page()
        assert errors == []


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def screen(page, request):
    """The page, at each width."""
    page.set_viewport_size({"width": request.param, "height": 800})
    return page


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres_server" in item.fixturenames:
            item.add_marker(pytest.mark.postgres)


def pytest_sessionstart():
    # A shell's background job ignores Ctrl-C, and the commands that tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
