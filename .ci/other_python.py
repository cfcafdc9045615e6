"""Install a Python from conda-forge, with pip: `other_python.py VERSION FOLDER`."""

import asyncio
import os
import sys

import rattler


async def install(version: str, folder: str) -> None:
    wanted = [f"python={version}", "pip"]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # Its work is done, and rattler's threads can abort an interpreter that shuts down in the usual way.
