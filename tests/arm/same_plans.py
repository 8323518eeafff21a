"""same_plans.py PROGRAM OTHER_PROGRAM [CORPUS]: both must write the same bytes for each model."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

MODELS = Path(__file__).resolve().parents[2] / "models"
ZOO = Path(onnx.__file__).parent / "backend/test/data/light"
ATTENTION = MODELS / "attention_block.onnx"
# Searches that compare floating-point scores, and text that is made of signed bytes.
JOBS = [
    ["plan", MODELS / "small_cnn.onnx", "--target=microcontroller"],
    ["plan", MODELS / "recurrent_loop.onnx"],
    ["plan", MODELS / "training_step.onnx"],
    ["plan", ATTENTION, "--dim=batch=1..4", "--dim=sequence=1..64"],
    ["plan", ZOO / "light_inception_v2.onnx"],
    ["shrink", MODELS / "small_cnn.onnx"],
    ["shrink", ATTENTION, "--dim=batch=1", "--dim=sequence=256"],
    ["compile", MODELS / "small_cnn.onnx"],
]


def files_of(program, job):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([program, *job, "-o", "out"], cwd=folder, capture_output=True)
        assert done.returncode == 0, (program, job, done.stderr)
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        assert paths
        return {path.relative_to(folder): path.read_bytes() for path in paths}


def write_buffers(folder, seed):
    """Some of these are settled by a search, and so show the order of its random numbers."""
    rng, path = random.Random(seed), folder / f"{seed}.csv"
    starts = [rng.randrange(200) for _ in range(200)]
    rows = [f"{i},{t},{t + rng.randint(1, 6)},{rng.randint(1, 999)}" for i, t in enumerate(starts)]
    path.write_text("\n".join(["id,lower,upper,size", *rows]))
    return path


def main(folder, program, other, corpus=None):
    jobs = JOBS + [["pack", write_buffers(folder, seed)] for seed in range(16)]
    for item in json.loads((corpus / "manifest.json").read_text()) if corpus else []:
        dims = [f"--dim={name}={size}" for name, size in item["dims"].items()]
        jobs.append(["plan", corpus / "models" / f"{item['name']}.onnx", *dims])
    different = [job for job in jobs if files_of(program, job) != files_of(other, job)]
    assert not different, different
    print(f"{len(jobs)} jobs gave the same bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(*(Path(argument).absolute() for argument in [work, *sys.argv[1:]]))
