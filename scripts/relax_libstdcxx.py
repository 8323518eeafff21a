"""relax_libstdcxx.py FOLDER: lets the libraries that ours need load beside GCC 12's libstdc++.

conda-forge's libraries for aarch64 name std::ios_base_library_init, a function that nothing calls.
Its version, GLIBCXX_3.4.32, alone keeps them from loading on Debian 12 and Ubuntu 22.04. It stands
for a libstdc++ that sets up its own streams, and api/older_libstdcxx.cc sets them up in any other.
"""

import shutil
import struct
import sys
from pathlib import Path

LIBRARIES = ["libabsl_*.so", "libfmt.so", "libonnx*.so", "libprotobuf.so", "libutf8_*.so"]
MARKER = b"_ZSt21ios_base_library_initv\0"
SYMBOLS, NEEDED_VERSIONS, SYMBOL_VERSIONS = 11, 0x6FFFFFFE, 0x6FFFFFFF  # Types of section.
SYMBOL_BYTES, WEAK, NO_VERSION = 24, 0x20, 1


def relax(elf: bytearray) -> bool:
    """Makes the marker weak, and drops the need for its version. Says whether it changed `elf`."""
    table, count = struct.unpack_from("<40xQ12xH", elf)
    # Each has a type, an offset, a size and the section of its strings.
    headers = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * i) for i in range(count)]
    sections = {kind: rest for kind, *rest in headers}
    symbols, size, link = sections[SYMBOLS]
    starts = range(symbols, symbols + size, SYMBOL_BYTES)
    names = [headers[link][1] + struct.unpack_from("<I", elf, at)[0] for at in starts]
    marker = next((i for i, name in enumerate(names) if elf.startswith(MARKER, name)), None)
    if marker is None:
        return False
    versions = struct.unpack_from(f"<{len(names)}H", elf, sections[SYMBOL_VERSIONS][0])
    if versions[marker] == NO_VERSION or versions.count(versions[marker]) > 1:
        return False
    elf[starts[marker] + 4] = WEAK
    struct.pack_into("<H", elf, sections[SYMBOL_VERSIONS][0] + 2 * marker, NO_VERSION)

    library = sections[NEEDED_VERSIONS][0]
    while True:
        count, first, step = struct.unpack_from("<2xH4xII", elf, library)
        needs = [library + first]
        while len(needs) < count:
            needs.append(needs[-1] + struct.unpack_from("<12xI", elf, needs[-1])[0])
        by_version = {struct.unpack_from("<6xH", elf, at)[0]: at for at in needs}
        if unwanted := by_version.pop(versions[marker], None):
            # The entry repeats another's hash and name, so that nothing in the file moves.
            other = next(iter(by_version.values()))
            for field in (0, 8):
                elf[unwanted + field : unwanted + field + 4] = elf[other + field :][:4]
            return True
        library += step


if __name__ == "__main__":
    for path in {link.resolve() for name in LIBRARIES for link in Path(sys.argv[1]).glob(name)}:
        contents = bytearray(path.read_bytes())
        if relax(contents):
            # The old file may be a hard link into the package cache.
            new = Path(shutil.copy(path, f"{path}.new"))
            new.write_bytes(contents)
            new.replace(path)
