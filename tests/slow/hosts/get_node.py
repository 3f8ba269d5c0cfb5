"""Installs conda-forge's Node in the given folder: `python -m tests.slow.hosts.get_node FOLDER`.

Under an older Node than this, npm silently picks old releases of some hosts.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder):
    cache = folder.with_name("cache")
    records = await rattler.solve(
        ["conda-forge"],
        ["nodejs=22"],
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).absolute()))
