"""Installs programs from conda-forge: `python -m tests.support.conda FOLDER PACKAGE...`."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder, packages):
    cache = folder.with_name("cache")
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).absolute(), sys.argv[2:]))
