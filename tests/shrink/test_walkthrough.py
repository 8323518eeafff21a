"""Runs the commands of docs/microcontroller.md, and finds the output that the page shows."""

import re
import subprocess
import sys
from pathlib import Path

from shrink_oracle import assert_same

ROOT = Path(__file__).resolve().parents[2]


def test_the_walkthrough_does_what_it_says(memopt, plan_of, tmp_path):
    page = (ROOT / "docs/microcontroller.md").read_text()
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        for line in block.splitlines():
            if language == "text":
                assert line in printed
                continue
            command, _, remark = line.partition("#")
            program, *words = command.split()
            if program.endswith("python"):
                subprocess.run(
                    [sys.executable, ROOT / words[0], *words[1:]], cwd=tmp_path, check=True
                )
            else:
                result = memopt(*words, status=1 if "exits with 1" in remark else 0)
                printed = result.stdout + result.stderr

    plan = plan_of("small.onnx")
    assert plan["arena_bytes"] <= 512 << 10 and plan["scratch"] and plan["fused"]
    assert not plan["unplanned"]
    assert re.search(
        rf"CNN_ARENA_BYTES\D+{plan['arena_bytes']}", (tmp_path / "cnn_plan.h").read_text()
    )
    assert_same(tmp_path / "cnn.onnx", tmp_path / "small.onnx", tolerance=2e-2)
