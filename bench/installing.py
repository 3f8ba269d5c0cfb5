"""The environments below the git-ignored .peers/: the product's and the peers'."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
FOLDER = CHECKOUT / ".peers"


class Unavailable(Exception):
    """Something that a case needs is missing, and can't be installed."""


def install_product():
    """Install the checkout as a user would, with its bytecode. Return the folder of programs."""
    return _pip_install(FOLDER / "product", f"{CHECKOUT}[postgres,web]")


def python_with(*packages):
    """The peers' interpreter, and the version of the first package."""
    python = _pip_install(FOLDER / "python", *packages) / "python"
    name = packages[0].partition("==")[0]
    ask = f"from importlib.metadata import version; print(version({name!r}))"
    return python, _run("the peers' Python is broken", python, "-c", ask).strip()


def temporal_cli():
    """The program, and its version."""
    prefix = FOLDER / "temporal"
    program = prefix / "bin" / "temporal"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise Unavailable("micromamba, which installs temporalio-cli, is missing")
        create = ["micromamba", "create", "--yes", "--prefix", prefix, "--override-channels"]
        _run("temporalio-cli can't be installed", *create, "-c", "conda-forge", "temporalio-cli")
    [package] = prefix.glob("conda-meta/temporalio-cli-*.json")  # this build calls itself 0.0.0-DEV
    return program, package.name.split("-")[2]


def _pip_install(prefix, *packages):
    python = prefix / "bin" / "python"
    # Without pip there is no setuptools, whose .pth file would pad the floor and flatter us.
    venv.create(prefix, symlinks=True, clear=not _is_our_interpreter(python))
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--compile"]
    _run(f"{', '.join(packages)} can't be installed", *pip, *packages)
    return python.parent


def _is_our_interpreter(python):
    return python.resolve() == Path(sys.executable).resolve()


def _run(complaint, *argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise Unavailable(f"{complaint} ({last_line})")
    return done.stdout
