"""`prepare --operator`, in programs that have only ONNX Runtime and our library."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import open_models
import pytest
from conftest import ROOT
from session_kit import assert_like_stock, noise, options

import onnx_memopt


@pytest.fixture
def moved(memopt, tmp_path):
    """The model is prepared in one folder, and then moved with its weights to another."""
    onnx.save(open_models.perceptron(256, 30), tmp_path / "m.onnx")
    (tmp_path / "first").mkdir()
    memopt("prepare", "m.onnx", "--operator", "--memory=5MiB", "-o", "first/one.onnx")
    return Path(shutil.move(tmp_path / "first", tmp_path / "second")) / "one.onnx"


def test_an_entry_may_be_added_after_the_library_is_registered(moved):
    given = options()
    given.register_custom_ops_library(onnx_memopt.operator_library())
    given.add_session_config_entry("onnx_memopt.memory", "4MiB")
    with pytest.raises(Exception, match=r"does not fit in 4\.00 MiB"):
        ort.InferenceSession(moved, given).run(None, {"x": noise(5000, 256)})


def test_a_stock_session_runs_it_and_keeps_its_limit(moved, tmp_path):
    assert len(onnx.load(moved, load_external_data=False).graph.node) == 1
    for entries, fits in (({}, False), ({"onnx_memopt.memory": "64MiB"}, True)):
        given = options(**entries, **{"onnx_memopt.threads": "1"})
        given.register_custom_ops_library(onnx_memopt.operator_library())
        session = ort.InferenceSession(moved, given)
        assert_like_stock(session, tmp_path / "m.onnx", {"x": noise(9, 256)})
        if fits:
            assert_like_stock(session, tmp_path / "m.onnx", {"x": noise(5000, 256)})
        else:
            with pytest.raises(Exception, match=r"does not fit in 5\.00 MiB"):
                session.run(None, {"x": noise(5000, 256)})
    with moved.with_suffix(".onnx.data").open("r+b") as weights:
        weights.write(b"other")
    with pytest.raises(Exception, match="not the weights"):
        ort.InferenceSession(moved, given)


def test_a_c_program_runs_it(moved, tmp_path):
    (library,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    prefix = ROOT / ".conda"
    subprocess.run([os.environ.get("ONNX_MEMOPT_CC", prefix / "bin/cc"),
                    Path(__file__).with_name("run_operator.c"), library,
                    "-o", "program",
                    f"-I{prefix}/include/onnxruntime/core/session", f"-Wl,-rpath,{tmp_path}",
                    "-Wl,--allow-shlib-undefined"], cwd=tmp_path, check=True)  # fmt: skip
    command = [os.environ.get("ONNX_MEMOPT_LAUNCHER", "env"), tmp_path / "program"]
    said = subprocess.check_output([*command, onnx_memopt.operator_library(), moved])
    (expected,) = ort.InferenceSession(tmp_path / "m.onnx").run(
        None, {"x": np.ones((2, 256), "float32")}
    )
    assert float(said) == pytest.approx(expected[0, 0], abs=1e-4)
