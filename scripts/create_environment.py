"""create_environment.py FILE PREFIX: does what `conda env create` does, where there is no conda."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text())
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR", str(rattler.Platform.current())))
    records = await rattler.solve(
        [channel for channel in wanted["channels"] if channel != "nodefaults"],
        [rattler.MatchSpec(spec, strict=False) for spec in wanted["dependencies"]],
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, platform=platform, execute_link_scripts=True, show_progress=False
    )


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
