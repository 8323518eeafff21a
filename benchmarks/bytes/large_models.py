"""Prepares and runs models in a limit far below their size, warm and from the disk.

Each model is given as PATH,LIMIT and needs its weights and fixed shapes. Each figure comes from a
process of its own, with one thread.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from corpus import ROOT
from process_memory import PeakMeter, page_in_libraries, status_bytes

sys.path.insert(0, str(ROOT / "build/python"))
import onnx_memopt

SECONDS_OF_RUNS = 3


def prepare(original: Path, prepared: Path, limit: str) -> int:
    onnx_memopt.prepare(original, prepared, memory=limit)
    return status_bytes("VmHWM")


def mapped_files(folder: Path) -> set[Path]:
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {Path(line.split(maxsplit=5)[5]) for line in lines if str(folder) in line}


def drop_from_page_cache(files: set[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_to_read(files: set[Path]) -> float:
    drop_from_page_cache(files)
    start, buffer = time.perf_counter(), bytearray(1 << 20)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def measure(path: Path, work: Path | None) -> dict[str, Any]:
    """Our session if there is a work folder, and otherwise ONNX Runtime's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    module: Any = onnx_memopt if work else onnxruntime
    # With a limit, even a small model makes us load our libraries.
    onnx_memopt.InferenceSession(ROOT / "models/small_cnn.onnx", options, memory="64MiB")
    numbers = numpy.random.default_rng(0)
    page_in_libraries()
    meter = PeakMeter()
    session = module.InferenceSession(path, options)
    feeds = {
        given.name: numbers.random(given.shape, "float32").astype(
            "float16" if "16" in given.type else "float32", copy=False
        )
        for given in session.get_inputs()
    }

    def seconds_to_run() -> float:
        start = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - start

    start = time.perf_counter()
    sample = session.run(None, feeds)[0].flat[::97].astype("float64")
    seconds = [seconds_to_run()]
    while time.perf_counter() - start < SECONDS_OF_RUNS:
        seconds.append(seconds_to_run())
    figures = {"rise": meter.peak(), "warm": min(seconds), "sample": sample}
    if work:
        files = mapped_files(work)
        # Of a model whose kernels have packed its weights, a run reads the packed ones.
        packed = {file for file in files if file.parent.suffix == ".packed"}
        session.release_memory()
        drop_from_page_cache(files)
        figures["cold"] = seconds_to_run()
        session.release_memory()
        figures["read"] = seconds_to_read(packed or files)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder on a disk, for the prepared models")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    work.mkdir(exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(work)
    print(
        "| Model | Weights | Limit | Our rise | Stock rise | `prepare` | Time | Cold | Difference |"
    )
    print("|---|" + "--:|" * 8)
    for entry in arguments.models:
        name, limit = entry.split(",")
        prepared, weights = work / "ready.onnx", work / "ready.onnx.data"
        weights.unlink(missing_ok=True)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            preparing = pool.apply(prepare, (Path(name), prepared, limit))
            ours = pool.apply(measure, (prepared, work))
            stock = pool.apply(measure, (Path(name), None))
        sizes = ours["rise"], stock["rise"], preparing
        cells = [
            f"{weights.stat().st_size / 2**20:,.0f}",
            limit.removesuffix("MiB"),
            *(f"{size / 2**20:,.0f}" for size in sizes),
            f"{ours['warm'] / stock['warm']:.2f}",
            f"{ours['cold'] / max(ours['warm'], ours['read']):.2f}",
            f"{abs(ours['sample'] - stock['sample']).max() / abs(stock['sample']).max():.0e}",
        ]
        print(f"| {Path(name).stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
