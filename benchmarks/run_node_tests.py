"""Plans each operator test that the onnx package ships, and runs it under `run --check`.

    run_node_tests.py [--only REGEX] [--every N]

A test that a plain ONNX Runtime session cannot run either is counted apart.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import onnx
import onnxruntime
from corpus import BINARY, memopt


def onnx_runtime_loads(path: Path) -> bool:
    try:
        onnxruntime.InferenceSession(path)
    except Exception:
        return False
    return True


def check(folder: Path, planned: Path) -> tuple[str, str]:
    graph = onnx.load(folder / "model.onnx").graph
    shapes, inputs = [], []
    for i, value in enumerate(graph.input):
        file = folder / f"test_data_set_0/input_{i}.pb"
        if value.type.HasField("tensor_type") and file.exists():
            dims = onnx.load_tensor(file).dims
            shapes += [f"--shape={value.name}={','.join(map(str, dims))}"] if dims else []
            inputs.append(f"--input={value.name}={file}")
    try:
        memopt("plan", folder / "model.onnx", "-o", planned, *shapes)
    except RuntimeError as error:
        return "not planned", str(error)
    command: list[str | Path] = [BINARY, "run", planned, "--check", *inputs]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode == 0:
        return "ok", ""
    if run.returncode == 2 and (
        "a plain session cannot" in run.stderr or not onnx_runtime_loads(folder / "model.onnx")
    ):
        return "beyond ONNX Runtime", ""
    return "FAILED", run.stderr.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    folders = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
    folders = [folder for folder in folders if re.search(arguments.only, folder.name)]
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in folders[:: arguments.every]:
            verdict, remark = check(folder, Path(scratch) / "planned.onnx")
            verdicts[verdict] += 1
            if remark:
                print(f"{folder.name}: {verdict}: {remark}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    sys.exit("FAILED" in verdicts)


if __name__ == "__main__":
    main()
