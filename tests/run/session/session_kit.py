"""What the tests of sessions share."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import onnx_memopt

MIB = 1 << 20
IMPORTS = """
import os, sys
import numpy as np
"""
PRELUDE = """
import onnx_memopt, onnxruntime as ort
from resident import Meter
from session_kit import *
feeds = dict(np.load("feeds.npz"))
"""


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


def options(threads=1, **entries):
    made = ort.SessionOptions()
    made.intra_op_num_threads, made.log_severity_level = threads, 4
    for key, value in entries.items():
        made.add_session_config_entry(key, value)
    return made


def save_with_weights(path, **weights):
    model = onnx.load(path)
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    onnx.save(model, path)
    return path


def assert_close(found, expected, tolerance=1e-4):
    if isinstance(expected, list):
        for got, wanted in zip(found, expected, strict=True):
            assert_close(got, wanted, tolerance)
    elif not isinstance(expected, np.ndarray):
        assert found == expected
    else:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind != "f":
            return np.testing.assert_array_equal(found, expected)
        largest = float(abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest)


def assert_like_stock(session, original, feeds, tolerance=1e-4):
    expected = ort.InferenceSession(original, options()).run(None, feeds)
    assert_close(session.run(None, feeds), expected, tolerance)


def tightest(model, feeds, threads=1):
    """The outputs in the least memory that the errors lead to, and that memory."""
    memory = 0
    while True:
        try:
            session = onnx_memopt.InferenceSession(model, options(threads), memory=memory)
            return session.run(None, feeds), memory
        except onnx_memopt.CheckFailed as error:
            needed = int(re.search(r"reached is .*? \((\d+) bytes\)", str(error))[1])
            assert needed > memory
            memory = needed


def child_environment(**variables):
    paths = [str(Path(onnx_memopt.__file__).parents[1]), str(Path(__file__).parent)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    return {key: value for key, value in {**environment, **variables}.items() if value is not None}


def in_child(folder, script, **variables):
    """Runs Python in a new process, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", IMPORTS + textwrap.dedent(script)],
        cwd=folder,
        env=child_environment(**variables),
        capture_output=True,
        text=True,
        timeout=300 * int(os.environ.get("ONNX_MEMOPT_PATIENCE", 1)),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def measure_in_child(folder, model, feeds, script, **variables):
    """Runs a script on m.onnx and `feeds` in a new process, and returns the JSON that it prints."""
    onnx.save(model if isinstance(model, onnx.ModelProto) else onnx.load(model), folder / "m.onnx")
    np.savez(folder / "feeds.npz", **feeds)
    lines = "\n".join(line.removeprefix(" " * 8) for line in script.splitlines())
    return json.loads(in_child(folder, PRELUDE + lines, **variables))


def within(limit, threads=1, tolerance=1e-3):
    """Prints the peak, and whether the run was refused."""
    return f"""
        meter, found = Meter(), None
        try:
            given = options({threads})
            session = onnx_memopt.InferenceSession("m.onnx", given, memory="{limit}MiB")
            for _ in range(2):
                found = None
                found = session.run(None, feeds)
        except onnx_memopt.CheckFailed:
            pass
        peak = meter.peak()
        if found is not None:
            expected = ort.InferenceSession("m.onnx", options()).run(None, feeds)
            assert_close(found, expected, {tolerance})
        print([peak, int(found is None)])"""
