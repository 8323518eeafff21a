"""Follows the README and each page of docs/ as a new user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, ROOT
from stand_ins import write_stand_ins

PAGES = [*ROOT.glob("*.md"), ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FOLLOWED = [ROOT / "README.md", *(p for p in PAGES if p.parent.name in ("guides", "reference"))]
# These install or build the project, which scripts/test-packages tries, or are this very test run.
SETUP = ("pip ", "source scripts/env.sh", "build build ", "cmake --install ", "scripts/test")
# These need a published model from the network.
DOWNLOADS = ("python -m onnxruntime_genai", "python examples/generate_text.py")
# The block that starts by installing the Arm tools is followed wherever they are present.
ARM_TOOLS = "sudo apt-get install gcc-arm-none-eabi"
HAS_ARM_TOOLS = shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")


def steps_of(page):
    """Each command, Python example and line of shown output, with its kind."""
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield language, block
        if block.startswith(ARM_TOOLS) and not HAS_ARM_TOOLS:
            continue
        for line in block.replace("\\\n", "").splitlines():
            runs = language == "sh" and not line.startswith((*SETUP, *DOWNLOADS, ARM_TOOLS))
            if runs or (language == "text" and line != "..."):
                yield language, line


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [p for p in FOLLOWED if any(steps_of(p))], ids=lambda p: p.name)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path):
    for folder in ("models", "targets", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/memopt").symlink_to(BINARY)
    write_stand_ins(tmp_path)
    path = os.pathsep.join(
        [str(BINARY.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT / "build/python")}
    printed = ""
    for language, step in steps_of(page):
        if language == "text":
            assert step in printed
            continue
        command = [sys.executable if language == "python" else "bash", "-c", step]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        printed = done.stdout + done.stderr
        assert done.returncode == (1 if "# exits with 1" in step else 0), f"{step}\n{printed}"


def test_the_readme_is_short():
    assert len((ROOT / "README.md").read_text().split()) <= 900


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"
