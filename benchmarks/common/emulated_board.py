"""A 64-bit Arm board under QEMU, with Debian 12, one core, no swap and no network.

As a program, it runs a shell command there and exits with its status. `scripts/test-arm` makes what
the board needs.
"""

from __future__ import annotations

import argparse
import base64
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARM = ROOT / ".conda-arm"
# Our wheel and the newest ONNX Runtime, as pip installs them.
PACKAGES = ROOT / "build-arm/packages"
# The kernel and the processor for each size of page in KiB. A Cortex-A72 has no pages of 16 KiB.
MACHINES = {
    4: (ARM / "kernel/Image", "cortex-a72"),
    16: (ARM / "paged_kernels/16", "cortex-a76"),
    64: (ARM / "paged_kernels/64", "cortex-a72"),
}
INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /tmp /var/tmp /dev/shm /root /busybox
/bin/busybox --install -s /busybox
export PATH=/usr/bin:/busybox HOME=/root ORT_DISABLE_TELEMETRY=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t cgroup2 cgroup2 /sys/fs/cgroup
cd /work
echo $job | base64 -d | sh -e
echo "board: status $?"
sync
poweroff -f
"""


@dataclass
class Ending:
    status: int | None  # None if the board did not get that far.
    console: str
    seconds: float
    read_bytes: int  # From its disk.


class Board:
    """Its disk is a file in `folder`, and has each of `files` under its key in /work."""

    def __init__(self, folder: Path, files: Mapping[str, Path], page_kib: int = 4) -> None:
        self.disk = folder / "disk.img"
        self.kernel, self.processor = MACHINES[page_kib]
        if not (self.kernel.exists() and PACKAGES.exists()):
            steps = "wheel" if page_kib == 4 else "wheel pages"
            sys.exit(f"error: the board is not set up; run `scripts/test-arm {steps}`")
        with tempfile.TemporaryDirectory(dir=ARM) as name:
            root = Path(name)
            copies = {"usr/local/lib/python3.11/dist-packages": PACKAGES}
            copies |= {f"work/{name}": path.resolve() for name, path in files.items()}
            subprocess.run(["cp", "--archive", "--link", f"{ARM}/system/.", root], check=True)
            for place, source in copies.items():
                (root / place).parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, root / place)
            for empty in ("dev", "work"):
                (root / empty).mkdir(exist_ok=True)
            (root / "init").write_text(INIT)
            (root / "init").chmod(0o755)
            self.disk.unlink(missing_ok=True)
            mke2fs = ["mke2fs", "-q", "-t", "ext4", "-d", root, self.disk, "4G"]
            subprocess.run(list(map(str, mke2fs)), check=True, stdout=subprocess.DEVNULL)

    def run(
        self,
        command: str,
        megabytes: int,
        keep_changes: bool = False,
        most_seconds: float = 3600,
        most_read_bytes: float = float("inf"),
        echo: bool = False,
    ) -> Ending:
        """Boots, runs the command in /work, and switches off. Past a limit it pulls the plug."""
        job = base64.b64encode(command.encode()).decode()
        start, read_bytes, text = time.monotonic(), 0, ""
        with (
            tempfile.NamedTemporaryFile() as console,
            open(console.name, errors="replace") as reader,
            subprocess.Popen(
                [
                    *("qemu-system-aarch64", "-M", "virt", "-cpu", self.processor),
                    *("-m", str(megabytes), "-nic", "none", "-display", "none", "-no-reboot"),
                    *("-serial", "stdio", "-kernel", str(self.kernel), "-append"),
                    "root=/dev/nvme0n1 rw rootwait init=/init console=ttyAMA0 cma=0 quiet "
                    f"panic=-1 devtmpfs.mount=1 job={job}",
                    *("-device", "nvme,serial=disk,drive=disk", "-drive"),
                    f"file={self.disk},format=raw,if=none,id=disk,cache=unsafe,"
                    f"snapshot={'off' if keep_changes else 'on'}",
                ],
                stdin=subprocess.DEVNULL,
                stdout=console,
            ) as emulator,
        ):
            while True:
                has_ended = emulator.poll() is not None
                text += (news := reader.read())
                if echo:
                    print(news, end="", flush=True)
                if has_ended:
                    break
                counts = Path(f"/proc/{emulator.pid}/io").read_text()
                read_bytes = int(re.findall(r"rchar: (\d+)", counts)[0])
                if time.monotonic() - start > most_seconds or read_bytes > most_read_bytes:
                    emulator.kill()
                time.sleep(0.2)
        status = re.search(r"board: status (\d+)", text)
        return Ending(
            int(status[1]) if status else None, text, time.monotonic() - start, read_bytes
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("files", nargs="*", type=Path, help="what to put into the board's /work")
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--page-kib", type=int, choices=MACHINES, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        board = Board(Path(folder), {p.name: p for p in arguments.files}, arguments.page_kib)
        ending = board.run(arguments.command, arguments.megabytes, most_seconds=4 * 3600, echo=True)
    sys.exit(1 if ending.status is None else ending.status)


if __name__ == "__main__":
    main()
