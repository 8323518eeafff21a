"""board_job.py FOLDER CONFIGURATION: runs a folder's model once, and compares its first output.

It prints the largest difference as a share of the largest value, and in MiB about the most memory
that it held which the system could not evict.
"""

import ctypes
import platform
import sys
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from process_memory import status_bytes

M_MMAP_THRESHOLD = -3
BYTES_FOR_CODE = 16 << 20


def open_session(folder: Path, configuration: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if platform.machine() != "aarch64":
        # This run only gives a first guess. Arm has none of the blocked layouts of the last level.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    if configuration in ("auto", "ours"):
        import onnx_memopt

        # The second leaves nothing for the program, which does no more than this.
        available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
        memory = "auto" if configuration == "auto" else max(1024 * available - BYTES_FOR_CODE, 0)
        return onnx_memopt.InferenceSession(folder / "model.onnx", options, memory=memory)
    if configuration == "default":
        return onnxruntime.InferenceSession(folder / "model.onnx", options)
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 << 10)
    # Weights in a file of their own are mapped, so the system can evict them.
    return onnxruntime.InferenceSession(folder / "external.onnx", options)


def main(folder: Path, configuration: str) -> None:
    session = open_session(folder, configuration)
    found = session.run(None, dict(numpy.load(folder / "feeds.npz")))[0]
    peak = status_bytes("VmHWM") - status_bytes("RssFile")
    del session
    expected = numpy.load(folder / "expected.npy", mmap_mode="r")
    assert found.shape == expected.shape, (found.shape, expected.shape)
    found -= expected
    largest = max(expected.max(), -expected.min())
    print(f"result: {numpy.abs(found, out=found).max() / largest} {peak >> 20}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
