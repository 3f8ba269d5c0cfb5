"""A real Python project, a backlog for it, and a program that plays its agents."""

import subprocess
import sys

PREPARE = f"{sys.executable} -m venv --without-pip .venv && {sys.executable} install.py"
CHECK = ".venv/bin/python -B -m unittest discover -q -s tests"
FILES = {
    ".gitignore": ".venv/\n.env\n",
    ".worktreeinclude": ".env\n",
    ".env": "CURRENCY=EUR\n",
    # As an editable install does, so that each checkout's tests import its own code.
    "install.py": """
        import pathlib
        [site] = pathlib.Path(".venv").glob("lib/*/site-packages")
        (site / "shop.pth").write_text(str(pathlib.Path("src").resolve()))
    """,
    "src/shop/__init__.py": 'NAME = "shop"\n',
    "src/shop/prices.py": "def price():\n    return 21\n",
    "tests/test_settings.py": """
        import pathlib, unittest

        class Settings(unittest.TestCase):
            def test_they_are_there(self):
                self.assertIn("EUR", pathlib.Path(".env").read_text())
    """,
}
# The first two conflict. The next two pass alone, and fail together.
TASKS = [
    "title Corner",
    "title Open",
    "rename price",
    "use price",
    *(f"add m{n}" for n in range(8)),
]

AGENT = """
import os, pathlib, sys, time

node = os.environ["OS_SDLC_NODE"]
verb, word, *needs = os.environ["OS_SDLC_TASK"].splitlines()[0].split()
brief, source, home = sys.stdin.read(), pathlib.Path("src/shop"), pathlib.Path.home()

def module(name, code):
    (source / f"{name}.py").write_text(code)
    test = f"import unittest, shop.{name}\\nclass T(unittest.TestCase):\\n def test(_): pass\\n"
    pathlib.Path(f"tests/test_{name}.py").write_text(test)

if node == "resolve":
    assert "<<<<<<<" in (source / "__init__.py").read_text() and "__init__.py" in brief
    (source / "__init__.py").write_text('NAME = "Corner Open"\\n')
elif node == "implement" and "ImportError" in brief:
    module("total", "from shop.prices import cost\\n")
elif node == "implement":
    if verb != "add":  # all four begin from the same base
        (home / f"began-{verb}-{word}").touch()
        while len(list(home.glob("began-*"))) < 4:
            time.sleep(0.05)
    if verb == "title":
        (source / "__init__.py").write_text(f'NAME = "{word}"\\n')
    elif verb == "rename":
        (source / "prices.py").write_text("def cost():\\n    return 21\\n")
    elif verb == "use":
        module("total", "from shop.prices import price\\n")
    else:
        module(word, "".join(f"import shop.{each}\\n" for each in needs))
print("Did it.\\nverdict:", "pass" if node == "review" else "done")
"""


def make(project):
    """Return the command that plays the agents."""
    for name, text in FILES.items():
        project.write(name, text)
    project.commit()
    return f"{sys.executable} -B {project.write('../agent.py', AGENT)}"


def assert_every_landing_is_green(project, folder):
    """Check each commit that main was moved to afresh, in a clone. Return the tasks on main."""
    project.git("clone", "-q", ".", folder)
    (folder / ".env").write_text(FILES[".env"])
    subprocess.run(PREPARE, shell=True, cwd=folder, check=True)
    # The last two made the project. The commits inside a batch are not each tested.
    for commit in project.git("log", "--walk-reflogs", "--format=%H", "main").split()[:-2]:
        project.git("checkout", "-q", commit, cwd=folder)
        done = subprocess.run(CHECK, shell=True, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return project.git("log", "--format=%(trailers:key=Task,valueonly)", "main").split()
