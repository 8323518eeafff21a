"""create_environment.py FILE PREFIX: does what `conda env create` does, where there is no conda."""

import asyncio
import sys
from pathlib import Path

import rattler
import yaml


async def create(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text())
    records = await rattler.solve(
        [channel for channel in wanted["channels"] if channel != "nodefaults"],
        [rattler.MatchSpec(spec, strict=False) for spec in wanted["dependencies"]],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, execute_link_scripts=True, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
