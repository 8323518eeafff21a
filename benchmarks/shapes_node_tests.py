"""Compares inferred shapes with the expected outputs of the onnx package's operator tests.

The tests pass shapes, axes and the like as inputs, where exporters write constants. So each runs
twice: as it is, and with its small inputs turned into weights. Declared output types are removed.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
from shape_dump import Refused, elements_agree, infer, verdict

MAX_WEIGHT_ELEMENTS = 16


def prepared(test: Path, as_weights: bool) -> onnx.ModelProto:
    model = onnx.load(test / "model.onnx")
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    for index, value in enumerate([v for v in graph.input if v.name not in weights]):
        if not value.type.HasField("tensor_type"):
            continue
        tensor = onnx.load_tensor(test / f"test_data_set_0/input_{index}.pb")
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        if as_weights and onnx.numpy_helper.to_array(tensor).size <= MAX_WEIGHT_ELEMENTS:
            tensor.name = value.name
            graph.initializer.append(tensor)
    return model


def verdicts(program: Path, test: Path, as_weights: bool) -> Iterator[str]:
    model = prepared(test, as_weights)
    is_tensor = [output.type.HasField("tensor_type") for output in model.graph.output]
    for output in model.graph.output:
        output.ClearField("type")
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        try:
            found = {v["name"]: v for v in infer(program, Path(file.name)) if not v["scope"]}
        except Refused as error:
            print(test.name, error, file=sys.stderr)
            yield "REFUSED"
            return
    for index, output in enumerate(model.graph.output):
        if not is_tensor[index]:
            yield "no layout"
            continue
        expected = onnx.load_tensor(test / f"test_data_set_0/output_{index}.pb")
        inferred = found[output.name]
        result = verdict(inferred, expected.data_type, list(expected.dims))
        if not elements_agree(inferred, onnx.numpy_helper.to_array(expected)):
            result = "WRONG"
        if result == "WRONG":
            print(test.name, inferred, expected.data_type, expected.dims, file=sys.stderr)
        yield result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump_shapes", type=Path)
    parser.add_argument("--set", default="node", help="a folder of onnx/backend/test/data")
    parser.add_argument("--list", action="store_true", help="name the tests that are not exact")
    args = parser.parse_args()
    data = Path(onnx.__file__).parent / "backend/test/data" / args.set
    tests = sorted(model.parent for model in data.glob("*/model.onnx"))
    failed = False
    for as_weights in (False, True):
        total: Counter[str] = Counter()
        for test in tests:
            counts = Counter(verdicts(args.dump_shapes, test, as_weights))
            total += counts
            if args.list and (counts["bounded"] or counts["unplanned"]):
                print(" ", test.name, dict(counts))
        label = "small inputs as weights" if as_weights else "as they are"
        print(f"{len(tests)} tests, {label}: {dict(total)}")
        failed |= bool(total["WRONG"] or total["REFUSED"])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
