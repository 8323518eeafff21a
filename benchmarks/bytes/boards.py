"""The smallest emulated Arm board that runs a model, with ONNX Runtime and with our session.

First each model runs on a board of 256 MB, where our cache is empty and our limit is "auto".
Then boards are tried in steps of 8 MB, or 16 for large ones, with a filled cache.
Every run is a fresh boot, and must give the results of ONNX Runtime
on this machine. It takes over an hour, and goes on where it was stopped. It needs
`scripts/test-arm wheel`, and these packages:

    pip install onnx onnxruntime pillow piper-tts
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
from emulated_board import ROOT, Board

Feeds = dict[str, Any]

WORDS = (ROOT / "LICENSE").read_text().lower().replace(".", ",").split()
FIRST_CONFIGURATIONS, CONFIGURATIONS = ("default", "lean", "auto"), ("default", "lean", "ours")
FIRST_BOARD, FOR_LINUX, OUR_GUESS = 256, 56, 128
JOB = ROOT / "benchmarks/common/board_job.py"
TOLERANCE = 2e-3
# A board that is nearly large enough may read the same pages over and over, and never end.
MOST_READ_BYTES = 2 << 30


def piper(model: Path) -> Feeds:
    """A sentence of 475 phoneme IDs, spoken without noise. Every other ID is a pause."""
    from piper import PiperVoice

    voice = PiperVoice.load(model)
    phonemes = [one for sentence in voice.phonemize(" ".join(WORDS[230:400])) for one in sentence]
    ids = voice.phonemes_to_ids(phonemes[:236])
    assert len(ids) == 475
    scales = numpy.array([0, 1, 0], "float32")
    return {"input": numpy.array([ids]), "input_lengths": numpy.array([len(ids)]), "scales": scales}


def detector(model: Path) -> Feeds:
    """An A4 page at 150 dots an inch, in whole blocks of 32 pixels."""
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (1248, 1760), "white")
    lines = "\n".join(" ".join(WORDS[300 + 10 * i :][:10]) for i in range(36))
    ImageDraw.Draw(page).text((80, 90), lines, "black", ImageFont.load_default(26), spacing=18)
    pixels = numpy.array(page, "float32").transpose(2, 0, 1)[None] / 127.5 - 1
    return {"x": numpy.ascontiguousarray(pixels)}


def minilm(model: Path) -> Feeds:
    """Four passages of 128 tokens."""
    ids = numpy.random.default_rng(0).integers(1000, 20000, (4, 128))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def write_case(folder: Path, model: Path, feeds: Feeds) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(model, folder / "model.onnx")
    (folder / "weights").unlink(missing_ok=True)
    onnx.save(
        onnx.load(model),
        folder / "external.onnx",
        save_as_external_data=True,
        location="weights",
        convert_attribute=True,
    )
    numpy.savez(folder / "feeds.npz", **feeds)
    numpy.save(folder / "expected.npy", onnxruntime.InferenceSession(model).run(None, feeds)[0])


class Trials:
    """The runs of one model, each of which is made once and then kept in a file."""

    def __init__(self, folder: Path) -> None:
        self.log = folder / "trials.json"
        self.known: dict[str, str] = json.loads(self.log.read_text()) if self.log.exists() else {}
        files = {path.name: path for path in (JOB, JOB.with_name("process_memory.py"))}
        self.board = Board(folder, {"case": folder / "case", **files})
        self.has_cache = False

    def outcome(self, configuration: str, megabytes: int) -> str:
        key = f"{configuration} in {megabytes}"
        if key not in self.known:
            if configuration == "ours" and not self.has_cache:
                fill = "python3 -m onnx_memopt cache --add case/model.onnx"
                self.has_cache = self.board.run(fill, 1024, keep_changes=True).status == 0
                assert self.has_cache
            self.known[key] = self.boot(configuration, megabytes)
            self.log.write_text(json.dumps(self.known, indent=1))
        return self.known[key]

    def fits(self, configuration: str, megabytes: int) -> bool:
        return self.outcome(configuration, megabytes).startswith("runs")

    def guess(self, configuration: str) -> int:
        """Runs are slow, so the search starts near its end: at the peak on this machine."""
        if configuration == "ours":
            return OUR_GUESS
        command = [sys.executable, JOB, self.log.with_name("case"), configuration]
        return FOR_LINUX + int(subprocess.check_output(list(map(str, command))).split()[-1])

    def boot(self, configuration: str, megabytes: int) -> str:
        command = f"python3 board_job.py case {configuration}"
        if configuration == "auto":
            command = f"rm -rf /root/.cache; {command}"
        ending = self.board.run(command, megabytes, most_read_bytes=MOST_READ_BYTES)
        self.log.with_name(f"{configuration}-{megabytes}.txt").write_text(ending.console)
        if result := re.search(r"result: (\S+)", ending.console):
            assert float(result[1]) <= TOLERANCE, ending.console
            return f"runs, within {float(result[1]):.0e}, {ending.seconds:.0f} s"
        if ending.read_bytes > MOST_READ_BYTES:
            return "thrashes"
        if "does not fit in" in ending.console:
            return "refused"
        causes = "Out of memory|Failed to allocate|bad_alloc|MemoryError"
        assert re.search(causes, ending.console), ending.console
        return "killed"


def smallest(fits: Callable[[int], bool], guess: int) -> int:
    """Strides away from the guess until the answer lies between two boards, and then bisects."""
    step = 8 if guess < 256 else 16
    low = high = -(-guess // step)
    stride = 1
    if fits(high * step):
        while fits((low := high - stride) * step):
            high, stride = low, 2 * stride
    else:
        while not fits((high := low + stride) * step):
            low, stride = high, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle * step) else (middle, high)
    return high * step


def measure(trials: Trials) -> list[str]:
    first = [trials.outcome(name, FIRST_BOARD) for name in FIRST_CONFIGURATIONS]
    sizes = [smallest(partial(trials.fits, name), trials.guess(name)) for name in CONFIGURATIONS]
    return [*first, *map(str, sizes), f"{sizes[2] / sizes[1]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the disks and the outcomes")
    parser.add_argument("--piper", type=Path, help="a voice, with its .json file beside it")
    parser.add_argument("--detector", type=Path, help="PP-OCR's text detector")
    parser.add_argument("--minilm", type=Path, help="all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    columns = [f"{name} in {FIRST_BOARD} MB" for name in FIRST_CONFIGURATIONS]
    columns += [f"{name} needs" for name in CONFIGURATIONS]
    print(f"| Model | {' | '.join(columns)} | ours / lean |\n|{'---|' * 8}")
    for make_feeds in (piper, detector, minilm):
        if model := getattr(arguments, name := make_feeds.__name__):
            write_case(arguments.work / name / "case", model, make_feeds(model))
            print(f"| {name} | {' | '.join(measure(Trials(arguments.work / name)))} |", flush=True)


if __name__ == "__main__":
    main()
