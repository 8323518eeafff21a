"""Checks sizes and plans of what ONNX Runtime's optimizers and quantizers make of a model.

The models must have their weights, and the quantizers need sympy.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from checker import Checker
from onnxruntime import quantization
from real_run import agrees, true_shapes

Feeds = dict[str, Any]


class OneSample:
    def __init__(self, feeds: Feeds) -> None:
        self.left = [feeds]

    def get_next(self) -> Feeds | None:
        return self.left.pop() if self.left else None


def optimize(source: Path, target: Path) -> None:
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    ort.InferenceSession(source, options)


def quantize_dynamically(source: Path, target: Path, feeds: Feeds) -> None:
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)


def quantize_operators(source: Path, target: Path, feeds: Feeds) -> None:
    quantization.quantize_static(
        source,
        target,
        OneSample(feeds),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    )


REWRITES: list[Callable[[Path, Path, Feeds], None]] = [quantize_dynamically, quantize_operators]


def inputs_of(path: Path, sizes: dict[str, int]) -> tuple[dict[str, int], Feeds]:
    """The model's own dimensions among `sizes`, and inputs of those sizes."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    dims: dict[str, int] = {}
    feeds, rng = {}, np.random.default_rng(0)
    for value in (value for value in graph.input if value.name not in weights):
        tensor = value.type.tensor_type
        dims |= {d.dim_param: sizes[d.dim_param] for d in tensor.shape.dim if d.dim_param}
        shape = [dims.get(d.dim_param, d.dim_value) for d in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = np.asarray(rng.random(shape) + 0.5, dtype)
    return dims, feeds


def check(checker: Checker, source: Path, sizes: dict[str, int], folder: Path) -> bool:
    dims, feeds = inputs_of(source, sizes)
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantizers trip over that of weights which they transpose.
    source = folder / source.name
    onnx.save(model, source)
    quantized = [folder / f"{source.stem}.{rewrite.__name__}.onnx" for rewrite in REWRITES]
    for rewrite, target in zip(REWRITES, quantized, strict=True):
        rewrite(source, target, feeds)
    optimized = [folder / f"{path.stem}.optimize.onnx" for path in [source, *quantized]]
    for path, target in zip([source, *quantized], optimized, strict=True):
        optimize(path, target)
    results = [agrees(checker, p, true_shapes(p, feeds), dims, {}) for p in quantized + optimized]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checker", type=Path, help="check_plan.py")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(3)
    sizes = {name: int(size) for name, size in (dim.rsplit("=", 1) for dim in args.dim)}
    right = True
    for source in args.models:
        with tempfile.TemporaryDirectory() as folder:
            right &= check(Checker(args.checker), source, sizes, Path(folder))
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
