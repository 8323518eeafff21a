"""Resident memory of this process, on Linux."""

import ctypes
import re
from pathlib import Path

MADV_POPULATE_READ = 22


def status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def page_in_libraries() -> None:
    """So that their code, which no limit covers, is not counted later."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, *rest = line.split()
        if access.startswith("r") and ".so" in rest[-1]:
            begin, end = (int(address, 16) for address in span.split("-"))
            address, length = ctypes.c_void_p(begin), ctypes.c_size_t(end - begin)
            ctypes.CDLL(None).madvise(address, length, MADV_POPULATE_READ)


class PeakMeter:
    """How far the resident bytes have risen since this was made."""

    def __init__(self) -> None:
        # Otherwise what follows would reuse freed memory, and seem to need nothing.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        self.start = status_bytes("VmRSS")

    def peak(self) -> int:
        return status_bytes("VmHWM") - self.start
