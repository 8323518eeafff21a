"""Judges a model's sizes and its plan by one run in ONNX Runtime."""

import gzip
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from checker import Checker, Rejected
from corpus import BINARY
from shape_dump import Refused, infer, verdict

DUMP_SHAPES = BINARY.with_name("dump_shapes")
Truth = dict[str, tuple[int, list[int]]]


def true_shapes(path: Path, feeds: dict[str, Any]) -> Truth:
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output if name]
    declared = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in declared)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), options)
    inputs = {name: ort.OrtValue.ortvalue_from_numpy(value) for name, value in feeds.items()}
    results = zip(names, session.run_with_ort_values(names, inputs), strict=True)
    return {name: (v.element_type(), v.shape()) for name, v in results if v.is_tensor()}


def agrees(
    checker: Checker, path: Path, truth: Truth, dims: dict[str, int], bounds: dict[str, int]
) -> bool:
    label = f"{path.name} {bounds or ''}".strip()
    flags = [f"--bound={name}={size}" for name, size in bounds.items()]
    with tempfile.NamedTemporaryFile() as file:
        record = {"cases": [{"dims": dims, "tensors": truth}]}
        Path(file.name).write_bytes(gzip.compress(json.dumps(record).encode()))
        try:
            values = infer(DUMP_SHAPES, path, dims=dims, bounds=bounds)
            plan = checker.checked_plan(path, dims, flags, Path(file.name))
        except (Refused, Rejected) as error:
            print(f"FAIL {label}: {error}", flush=True)
            return False
    counts = Counter(
        verdict(v, *truth[v["name"]]) for v in values if v["name"] in truth and not v["scope"]
    )
    print(
        f"{'FAIL' if counts['WRONG'] else 'ok  '} {label}: {dict(counts)}, "
        f"arena {plan['arena_bytes']}, {plan['unplanned_bytes']} bytes unplanned",
        flush=True,
    )
    return not counts["WRONG"]
