"""Installing a package of hosts into a folder of its own."""

import tomllib
from zipfile import ZipFile

from tests.support.checkout import blocks
from tests.support.project import python

MINIMAL, SESSION, _ = blocks("docs/hosts.md", "python")
DECLARED = tomllib.loads(blocks("docs/hosts.md", "toml")[0])["project"]["entry-points"]


def install(folder, source, entry_points):
    """Return the folder to put on PYTHONPATH. The wheel is made by hand, so no index is needed."""
    groups = (
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in entry_points.items()
    )
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: parrot-host\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "".join(groups),
        "RECORD": "",
    }
    wheel, site = folder / "parrot_host-1.0-py3-none-any.whl", folder / "site"
    with ZipFile(wheel, "w") as archive:
        archive.writestr("parrot_host.py", source)
        for name, text in about.items():
            archive.writestr(f"parrot_host-1.0.dist-info/{name}", text)
    python("-m", "pip", "install", "--no-index", "--no-cache-dir", "--target", site, wheel)
    return site


def write_parrot(folder, script):
    """The program that the manual's plug-in runs."""
    folder.mkdir(exist_ok=True)
    (folder / "parrot").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "parrot").chmod(0o755)
