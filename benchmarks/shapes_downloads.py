"""Checks sizes and plans against a run in ONNX Runtime, for three published models.

Missing models are downloaded into the folder, which needs huggingface_hub. The speech models'
lengths depend on the data, so each gets the one bound that its unsized tensors ask for.
"""

import argparse
import importlib
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from checker import Checker
from real_run import agrees, true_shapes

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


def check(checker: Checker, path: Path, download: Download) -> bool:
    truth = true_shapes(path, download.feeds)
    # The tightest true bound shows whether anything downstream comes out too small.
    tight = {name: truth[name.removesuffix(":0")][1][0] for name in download.bounds}
    all_bounds = [{}, download.bounds, tight] if tight else [{}]
    results = [agrees(checker, path, truth, download.dims, bounds) for bounds in all_bounds]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checker", type=Path, help="check_plan.py")
    args = parser.parse_args()
    right = True
    for download in downloads():
        path = args.folder / download.file
        if not path.exists():
            hub = importlib.import_module("huggingface_hub")
            shutil.copy(hub.hf_hub_download(download.repository, download.path), path)
        right &= check(Checker(args.checker), path, download)
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
