"""What the benchmarks share: the model sets, and how to run the program on them."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

BINARY = Path(__file__).resolve().parent.parent / "build/bin/onnx-memopt"


@dataclass
class Entry:
    name: str
    path: Path
    dims: dict[str, int] = field(default_factory=dict)
    plain: bool = True
    yardsticks: dict[str, int] = field(default_factory=dict)
    truth: Path | None = None


def corpus(folder: Path) -> Iterator[Entry]:
    """The models of a folder with manifest.json, models/ and truth/."""
    for item in json.loads((folder / "manifest.json").read_text()):
        name = item["name"]
        yield Entry(
            name,
            folder / "models" / f"{name}.onnx",
            item["dims"],
            item["plain"],
            item["bytes"],
            folder / "truth" / f"{name}.json.gz",
        )


def light_zoo() -> Iterator[Entry]:
    """The model zoo networks that the onnx package ships."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx")):
        yield Entry(path.stem, path)


def dim_flags(dims: dict[str, int]) -> list[str]:
    return [f"--dim={name}={size}" for name, size in dims.items()]


def memopt(*arguments: str | Path) -> str:
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip())
    return result.stdout


def plan_summary(path: Path, dims: dict[str, int], *flags: str | Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads(memopt("plan", path, "--json", *dim_flags(dims), *flags))
    return summary
