"""Builds and runs what `compile` wrote."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
FIRMWARE = Path(__file__).parents[2] / "examples/firmware/run"

needs_emulator = pytest.mark.skipif(
    not os.environ.get("ONNX_MEMOPT_EMULATOR")
    and not all(map(shutil.which, ("qemu-system-arm", "arm-none-eabi-gcc"))),
    reason="needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm",
)

# Each arena and state is a heap block of the exact size, so that ASan sees a byte too many.
RUN = """
#ifdef {0}_STATE_BYTES
  void* const {1}_state = malloc({0}_STATE_BYTES);
  {1}_reset({1}_state);
#define {1}_run(arena) {1}_step(arena, {1}_state)
#else
  void* const {1}_state = NULL;
#endif
  for (int at = 0; at < size; at += {0}_INPUT0_BYTES) {{
    unsigned char* const arena = malloc({0}_ARENA_BYTES);
    memset(arena, at + 77, {0}_ARENA_BYTES);
    memcpy(arena + {0}_INPUT0_OFFSET, inputs + at, {0}_INPUT0_BYTES);
    {1}_run(arena);
    fwrite(arena + {0}_OUTPUT0_OFFSET, 1, {0}_OUTPUT0_BYTES, stdout);
    free(arena);
  }}
  free({1}_state);
"""


def run_on_host(folder: Path, prefixes, inputs: bytes):
    """Links the models into one program, and returns the outputs of each on all the inputs."""
    headers = ["<stdio.h>", "<stdlib.h>", "<string.h>", *(f'"{name}.h"' for name in prefixes)]
    (folder / "main.c").write_text(
        "".join(f"#include {header}\n" for header in headers)
        + f"static unsigned char inputs[{len(inputs)}];\n"
        + "int main(void) { const int size = (int)fread(inputs, 1, sizeof inputs, stdin);"
        + "".join(RUN.format(name.upper(), name) for name in prefixes)
        + "return 0; }\n"
    )
    sources = ["main.c", *(f"{name}.c" for name in prefixes)]
    subprocess.run(["cc", *STRICT, *SANITIZED, *sources, "-lm"], cwd=folder, check=True)
    printed = subprocess.check_output([folder / "a.out"], input=inputs)
    share = len(printed) // len(prefixes)
    return [printed[at : at + share] for at in range(0, len(printed), share)]


def random_inputs(port, count=2):
    """For an input as `compile --json` describes it."""
    numbers = numpy.random.default_rng(1)
    if port["type"] == "float":
        return numbers.random([count, *port["shape"]], "float32").tobytes()
    return numbers.bytes(count * port["bytes"])


def run_on_emulator(folder: Path, core, inputs: bytes):
    """Returns the outputs, and the instructions of the firmware as text."""
    (folder / "input.bin").write_bytes(inputs)
    subprocess.run(
        [FIRMWARE, folder, *STRICT], check=True, timeout=120, env=os.environ | {"CORE": core}
    )
    listing = subprocess.check_output(
        ["arm-none-eabi-objdump", "-dmarmv8.1-m.main", folder / "firmware.elf"], text=True
    )
    return (folder / "output.bin").read_bytes(), listing
