"""Runs on the emulated board of 256 MB: "auto" fits a model that ONNX Runtime is killed on."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import onnx

# Between its small input and output lie tensors of 192 MiB.
MODEL = """<ir_version: 10, opset_import: ["": 21]> g (float[n,1] x, float[1,m] y) => (float[n,1] z)
    <int64[1] last = {1}> { wide = Add(x, y)  other = Relu(wide)  z = ReduceMax(other, last) }"""
PROGRAM = """
import numpy, onnxruntime
x, y = (numpy.arange(size, dtype="float32") for size in (12288, 4096))
(z,) = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x[:, None], "y": y[None]})
assert (z[:, 0] == x + 4095).all()
import onnx_memopt
print(onnx_memopt.session_reports()[0]["limit"] >> 20)
"""
GROUPS = Path("/sys/fs/cgroup")


def limit_under_exec():
    command = [sys.executable, "-m", "onnx_memopt", "exec", "--memory=auto", "--", sys.executable]
    return int(subprocess.check_output([*command, "-c", PROGRAM]))


def main():
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    assert subprocess.run([sys.executable, "-c", PROGRAM]).returncode == -signal.SIGKILL
    of_machine = limit_under_exec()
    assert 64 < of_machine < 192

    # The limit is on the group above the process's own.
    (GROUPS / "cgroup.subtree_control").write_text("+memory")
    (GROUPS / "outer/inner").mkdir(parents=True)
    (GROUPS / "outer/memory.max").write_text("72M")
    (GROUPS / "outer/inner/cgroup.procs").write_text(str(os.getpid()))
    of_group = limit_under_exec()
    assert 0 < of_group < 42
    print(f'"auto" took {of_machine} MiB of the board, and {of_group} MiB of a group of 72')


if __name__ == "__main__":
    main()
