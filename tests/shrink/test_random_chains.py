"""Seeded chains with odd sizes, strides, dilations, groups and asymmetric padding."""

import json
import os
import random

import onnx
import onnxruntime as ort
from shrink_graphs import RandomChain, quantized_image_network
from shrink_oracle import assert_same, sliced_operators

SEEDS = range(*map(int, os.environ.get("SHRINK_SEEDS", "0:40").split(":")))


def test_random_chains_keep_their_values(memopt, tmp_path):
    sliced, ways, rewritten = set(), set(), 0
    for seed in SEEDS:
        model = RandomChain(seed).model()
        source, shrunk = tmp_path / f"{seed}.onnx", tmp_path / f"{seed}.shrunk.onnx"
        onnx.save(model, source)
        extra = f"--max-extra-compute={(0, 15, 200)[seed % 3]}"
        summary = json.loads(
            memopt("shrink", source, "-o", shrunk, extra, "--effort=0", "--json").stdout
        )
        assert not summary["warnings"], seed
        assert summary["shrink"]["extra_compute_percent"] <= (0, 15, 200)[seed % 3]
        try:
            sliced |= sliced_operators(model, assert_same(source, shrunk))
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        ways |= {(r["kind"], r["keeps_halos"]) for r in summary["shrink"]["rewrites"]}
        rewritten += summary["arena_bytes"] < summary["shrink"]["arena_bytes_before"]
    assert rewritten >= 0.9 * len(SEEDS)
    assert ways >= {("tiles", True), ("tiles", False), ("chunks", False), ("sum", False)}
    assert sliced >= {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "Pad", "Concat",
                      "Split", "Reshape", "Transpose", "BatchNormalization", "Add"}  # fmt: skip


def test_onnx_runtimes_operators_with_channels_last_keep_every_code(memopt, tmp_path):
    sliced, dims = set(), {"n": 1, "h": 53, "w": 41}
    source, shrunk = tmp_path / "m.onnx", tmp_path / "shrunk.onnx"
    for seed in range(16):
        options = ort.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(source), 3
        model = quantized_image_network(random.Random(seed), channels=32)
        ort.InferenceSession(model.SerializeToString(), options)
        memopt(
            "shrink", source, "-o", shrunk, "--effort=0", *(f"--dim={k}={dims[k]}" for k in dims)
        )
        sliced |= sliced_operators(onnx.load(source), assert_same(source, shrunk, dims, 0))
    assert sliced >= {"QLinearConv", "NhwcMaxPool", "QLinearAveragePool", "QLinearConcat"}
