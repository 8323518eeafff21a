"""Checks inferred sizes against a run in ONNX Runtime, for three published models.

Missing models are downloaded into the folder, which needs huggingface_hub. The speech models'
lengths depend on the data, so each gets the one bound that its unsized tensors ask for.
"""

import argparse
import importlib
import shutil
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from shape_dump import infer, verdict

TOKENS = 20


@dataclass
class Download:
    file: str
    repository: str
    path: str
    dims: dict[str, int]
    bounds: dict[str, int]
    feeds: dict[str, Any]


def downloads() -> list[Download]:
    tokens = np.arange(1, TOKENS + 1)[None]
    return [
        Download(
            "all-MiniLM-L6-v2.onnx",
            "Xenova/all-MiniLM-L6-v2",
            "onnx/model.onnx",
            {"batch_size": 1, "sequence_length": TOKENS},
            {},
            {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0},
        ),
        Download(
            "piper-ljspeech-medium.onnx",
            "rhasspy/piper-voices",
            "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
            {"batch_size": 1, "phonemes": TOKENS},
            {"/Range_output_0:0": 200},
            {
                "input": tokens,
                "input_lengths": np.array([TOKENS]),
                "scales": np.array([0, 1, 0], np.float32),
            },
        ),
        Download(
            "kokoro-82m.onnx",
            "onnx-community/Kokoro-82M-v1.0-ONNX",
            "onnx/model.onnx",
            {"sequence_length": TOKENS},
            {"/encoder/Range_output_0:0": 200},
            {
                "input_ids": tokens,
                "style": np.zeros((1, 256), np.float32),
                "speed": np.array([2], np.float32),
            },
        ),
    ]


def true_shapes(path: Path, feeds: dict[str, Any]) -> dict[str, tuple[int, list[int]]]:
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output if name]
    declared = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in declared)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), options)
    inputs = {name: ort.OrtValue.ortvalue_from_numpy(value) for name, value in feeds.items()}
    results = zip(names, session.run_with_ort_values(names, inputs), strict=True)
    return {name: (v.element_type(), v.shape()) for name, v in results if v.is_tensor()}


def check(program: Path, path: Path, download: Download) -> bool:
    truth = true_shapes(path, download.feeds)
    # The tightest true bound shows whether anything downstream comes out too small.
    tight = {name: truth[name.removesuffix(":0")][1][0] for name in download.bounds}
    right = True
    for bounds in [{}, download.bounds, tight] if tight else [{}]:
        values = infer(program, path, dims=download.dims, bounds=bounds)
        counts = Counter(
            verdict(v, *truth[v["name"]]) for v in values if v["name"] in truth and not v["scope"]
        )
        total = sum(v.get("bytes", 0) for v in values if not v["exact"])
        print(f"{path.name}, bounds {bounds}: {dict(counts)}, {total} bytes in bounded tensors")
        right &= not counts["WRONG"]
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump_shapes", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    right = True
    for download in downloads():
        path = args.folder / download.file
        if not path.exists():
            hub = importlib.import_module("huggingface_hub")
            shutil.copy(hub.hf_hub_download(download.repository, download.path), path)
        right &= check(args.dump_shapes, path, download)
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
