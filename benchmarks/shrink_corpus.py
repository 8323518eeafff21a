"""Shrinks a corpus, and reports each model's gain: the manifest's `peer` over our arena.

With --weights the models come from that folder, where they can run. With --tools, a folder with
check_plan.py and record_truth.py, every output is checked as well: by onnx's checker, by
`run --check`, by check_plan.py, and in ONNX Runtime against the original, tensor by tensor.
Flags that this script does not know go to `shrink`.
"""

import argparse
import importlib
import json
import resource
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from corpus import Entry, corpus, dim_flags, memopt

TOLERANCES = {"fp16": 1e-2, "quantized": 5e-2}


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def constant_bytes(summary: dict[str, Any]) -> int:
    return int(summary["weight_bytes"] + summary["folded_constant_bytes"])


def largest_difference(original: dict[str, Any], shrunk: dict[str, Any]) -> float:
    """Over the tensors that kept their names, each relative to its largest finite value."""
    worst = 0.0
    for name in original.keys() & shrunk.keys():
        expected, found = original[name].numpy(), shrunk[name].numpy()
        if expected.shape != found.shape:
            return float("inf")
        differs = (expected != found) & ((expected == expected) | (found == found))
        if differs.any():
            largest = np.abs(expected[np.isfinite(expected)].astype(np.float64)).max()
            error = np.abs(expected[differs].astype(np.float64) - found[differs]).max()
            worst = max(worst, float(np.nan_to_num(error / largest, nan=np.inf)))
    return worst


def verify(entry: Entry, source: Path, shrunk: Path, tolerance: float) -> tuple[bool, str]:
    recorder, checker = map(importlib.import_module, ("record_truth", "check_plan"))
    onnx.checker.check_model(shrunk)
    memopt("run", shrunk, "--check")
    tensors = recorder.all_tensors(shrunk, entry.dims)
    truth = shrunk.with_suffix(".json.gz")
    recorder.write_truth(tensors, {}, truth)
    plan = checker.check(shrunk, None, truth)
    difference = largest_difference(recorder.all_tensors(source, entry.dims), tensors)
    good = difference <= tolerance and not (entry.plain and plan["unplanned"])
    return good, f"differs by {difference:.1e}, {len(plan['unplanned'])} unplanned"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--tools", type=Path)
    parser.add_argument("--only", nargs="+", help="default: the plain cnn and transformer models")
    arguments, flags = parser.parse_known_args()
    if arguments.tools:
        sys.path.append(str(arguments.tools))
    manifest = json.loads((arguments.corpus / "manifest.json").read_text())
    families = {item["name"]: item["family"] for item in manifest}

    print("| Model | Peer | Arena | Gain | Cap | Arithmetic | Constants | Nodes | Seconds |")
    gains, passed = [], True
    for entry in corpus(arguments.corpus):
        family = families[entry.name]
        by_default = entry.plain and family in ("cnn", "transformer")
        if not (entry.name in arguments.only if arguments.only else by_default):
            continue
        source = arguments.weights / entry.path.name if arguments.weights else entry.path
        sizes = dim_flags(entry.dims)
        before = json.loads(memopt("plan", source, "--json", "--effort=0", *sizes))
        with tempfile.TemporaryDirectory() as folder:
            shrunk = Path(folder) / source.name
            output = ["-o", str(shrunk)] if arguments.tools else []
            start = processor_seconds()
            after = json.loads(memopt("shrink", source, "--json", *output, *sizes, *flags))
            seconds = processor_seconds() - start
            good, verdict = True, ""
            if arguments.tools:
                good, verdict = verify(entry, source, shrunk, TOLERANCES.get(family, 1e-4))
        passed &= good
        peer, shrink = entry.yardsticks["peer"], after["shrink"]
        gains.append(peer / after["arena_bytes"])
        print(
            f"| {entry.name} | {peer:,} | {after['arena_bytes']:,} | {gains[-1]:.2f} "
            f"| {peer / shrink['interface_bytes']:.2f} | {shrink['extra_compute_percent']:+.1f}% "
            f"| {constant_bytes(after) - constant_bytes(before):+,} | {after['nodes']:,} "
            f"| {seconds:.1f} | {verdict}{'' if good else ' FAIL'}",
            flush=True,
        )
    print(f"Geometric mean of {len(gains)} gains: {statistics.geometric_mean(gains):.2f}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
