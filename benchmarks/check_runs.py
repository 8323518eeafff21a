"""Plans each model of a set and runs it under `run --check`, in both layouts.

    check_runs.py [--corpus FOLDER --weights FOLDER] [--cases FOLDER] [--light] [--only REGEX]
                  [-- PLAN_FLAG...]

`--weights` holds copies of the corpus models with their weight files beside them.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from corpus import BINARY, Entry, corpus, dim_flags, light_zoo, memopt


def cases(folder: Path) -> Iterator[Entry]:
    for case in json.loads((folder / "cases.json").read_text()):
        if case["expect"] == "plan":
            yield Entry(case["name"], folder / f"{case['name']}.onnx", case["dims"])


def plan_beside_weights(entry: Entry, folder: Path, flags: list[str]) -> Path:
    """A planned copy in `folder`, with hard links to the weights where the file system allows."""
    for file in entry.path.parent.glob(f"{entry.path.stem}.*data"):
        try:
            os.link(file, folder / file.name)
        except OSError:
            shutil.copyfile(file, folder / file.name)
    planned = Path(shutil.copyfile(entry.path, folder / entry.path.name))
    memopt("plan", planned, "-o", planned, *dim_flags(entry.dims), *flags)
    return planned


def check(entry: Entry, flags: list[str]) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        planned = plan_beside_weights(entry, Path(folder), flags)
        run = subprocess.run([BINARY, "run", planned, "--check"], capture_output=True, text=True)
    remarks = [line for line in run.stderr.splitlines() if not line.startswith("note:")]
    verdict = {0: "ok", 2: "cannot run"}.get(run.returncode, "FAILED")
    return verdict, " ".join(remarks).replace(f"{planned}: ", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--light", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    entries = list(light_zoo()) if arguments.light else []
    if arguments.cases:
        entries += cases(arguments.cases)
    if arguments.corpus:
        for entry in corpus(arguments.corpus):
            entries.append(replace(entry, path=arguments.weights / entry.path.name))
    verdicts = []
    for entry in entries:
        if re.search(arguments.only, entry.name):
            start = time.monotonic()
            verdict, remarks = check(entry, arguments.flags)
            verdicts.append(verdict)
            seconds = time.monotonic() - start
            print(f"{entry.name:32} {verdict:10} {seconds:5.1f} s  {remarks}", flush=True)
    print(", ".join(f"{verdicts.count(v)} {v}" for v in ("ok", "cannot run", "FAILED")))
    sys.exit("FAILED" in verdicts)


if __name__ == "__main__":
    main()
