"""Fixtures for the end-to-end tests. ONNX_MEMOPT_BINARY names the program under test."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy
import onnx
import pytest

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("ONNX_MEMOPT_BINARY", ROOT / "build/bin/onnx-memopt"))
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'

# Set before any test imports ONNX Runtime, or starts a program that loads it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Sessions are tried on the models that the planner and `shrink` are tried on.
sys.path += [str(ROOT / "tests" / name) for name in ("shrink", "planner/control_flow", "model/ops")]


def pytest_configure(config):
    reason = "an emulator of one program adds its own memory, and fails on threads after a fork"
    config.addinivalue_line("markers", f"whole_system: {reason}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "child" in item.fixturenames:
            item.add_marker("whole_system")


@pytest.fixture
def child(tmp_path):
    """Runs a script on a model and its feeds in a new process, which measures its own memory."""
    from session_kit import measure_in_child

    return functools.partial(measure_in_child, tmp_path)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The folder of prepared models, which is each test's own."""
    home = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "onnx_memopt"


@pytest.fixture
def memopt(tmp_path):
    """Runs the program in the test's own folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        result = subprocess.run(
            [BINARY, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True, **options
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def text_model(tmp_path):
    """Saves a model written in ONNX's text syntax, and returns its path."""

    def save(text, name="model.onnx"):
        whole = text if text.lstrip().startswith("<") else HEADER + text
        onnx.save(onnx.parser.parse_model(whole), tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def plan_of(tmp_path):
    """The plan embedded in a file."""

    def read(path):
        model = onnx.load(tmp_path / path, load_external_data=False)
        (text,) = (p.value for p in model.metadata_props if p.key == "onnx_memopt.plan")
        return json.loads(text)

    return read


@pytest.fixture
def models():
    """The folder of example models."""
    return ROOT / "models"


@pytest.fixture
def quantized_block(text_model):
    """An int8 convolution and its activation, between DequantizeLinear and QuantizeLinear."""
    return text_model("""g (int8[1,2,32,32] x) => (int8[1,2,32,32] y)
        <int8[2,2,1,1] w = {1, -2, 3, 4}, float step = {0.1}, int8 zero = {0}> {
          real_x = DequantizeLinear(x, step, zero)
          real_w = DequantizeLinear(w, step, zero)
          conv = Conv(real_x, real_w)
          relu = Relu(conv)
          y = QuantizeLinear(relu, step, zero)
        }""")


@pytest.fixture
def external_model(tmp_path):
    """Saves FOLDER/model.onnx, which adds `number` to its input, with its weight in model.data."""

    def save(folder, number):
        model = onnx.parser.parse_model(
            HEADER + "g (float[512] x) => (float[512] y) { y = Add(x, w) }"
        )
        weight = numpy.full(512, number, "float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        path = tmp_path / folder / "model.onnx"
        path.parent.mkdir(parents=True)
        onnx.save(model, path, save_as_external_data=True, location="model.data")
        return path

    return save


@pytest.fixture
def tangle(text_model):
    """A randomly wired graph: no bound is met, so at a high effort the searches go on for hours."""
    random = Random(1)
    lines = []
    for node in range(1, 200):
        a, b = (random.randrange(max(0, node - 40), node) for _ in range(2))
        lines.append(f"""n{node} = Constant<value_ints = [{random.randint(1, 500) * 16}]>()
            a{node} = ReduceSum(v{a})  b{node} = Add(a{node}, v{b})  c{node} = ReduceMax(b{node})
            v{node} = Expand(c{node}, n{node})""")
    return text_model(f"g (float[16] v0) => (float[?] v199) {{ {' '.join(lines)} }}")


@pytest.fixture
def two_memories(tmp_path):
    """A target with a fused group, scratch, two memories and read counts."""
    target = {
        "format": 1,
        "name": "two_memories",
        "kernels": {"Conv": {"scratch": "256"}},
        "fuse": [["DequantizeLinear", "Conv", "Relu", "QuantizeLinear"]],
        "memories": [
            {"name": "sram", "capacity": "3KiB", "alignment": 16, "cost": 1},
            {"name": "dram", "capacity": "1GiB", "alignment": 64, "cost": 20},
        ],
        "read_counts": {"page": "1KiB"},
    }
    (tmp_path / "target.json").write_text(json.dumps(target))
    return tmp_path / "target.json"


@pytest.fixture
def ranged(memopt, text_model, plan_of):
    """Plans a model in text form into ranged.onnx, and returns the plan."""

    def plan(text, *flags):
        memopt("plan", text_model(text), "-o", "ranged.onnx", *flags)
        return plan_of("ranged.onnx")

    return plan


@pytest.fixture
def resolved(memopt, plan_of):
    """Resolves ranged.onnx into resolved.onnx, and returns that plan."""

    def resolve(**dims):
        flags = [f"--dim={name}={value}" for name, value in dims.items()]
        memopt("resolve", "ranged.onnx", "-o", "resolved.onnx", *flags)
        return plan_of("resolved.onnx")

    return resolve


@pytest.fixture
def store(tmp_path):
    """Puts a plan into ranged.onnx in place of its own."""

    def write(plan):
        model = onnx.load(tmp_path / "ranged.onnx")
        onnx.helper.set_model_props(model, {"onnx_memopt.plan": json.dumps(plan)})
        onnx.save(model, tmp_path / "ranged.onnx")

    return write
