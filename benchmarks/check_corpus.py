"""Plans a corpus at every recorded binding, and the onnx package's zoo, and checks each plan.

A plain model must have nothing unplanned and, at its default binding, an arena of at most its
`peer` figure. Flags that this script does not know go to `plan`, and turn that comparison off.
"""

import argparse
import gzip
import json
import re
import sys
from pathlib import Path

from checker import Checker, Rejected
from corpus import Entry, corpus, light_zoo


def bindings(entry: Entry) -> list[dict[str, int]]:
    if entry.truth is None:
        return [entry.dims]
    return [case["dims"] for case in json.loads(gzip.decompress(entry.truth.read_bytes()))["cases"]]


def passes(checker: Checker, entry: Entry, dims: dict[str, int], flags: list[str]) -> bool:
    label = " ".join([entry.name, *(f"{name}={size}" for name, size in dims.items())])
    try:
        plan = checker.checked_plan(entry.path, dims, flags, entry.truth)
    except Rejected as error:
        print(f"FAIL {label}: {error}", flush=True)
        return False
    arena, unplanned = plan["arena_bytes"], plan["unplanned_bytes"]
    peer = entry.yardsticks.get("peer") if dims == entry.dims else None
    whole = not plan["unplanned"] or plan.get("external_io", False)
    good = not entry.plain or (whole and (bool(flags) or peer is None or arena <= peer))
    notes = [f"arena {arena}"]
    if peer:
        notes.append(f"{arena / peer:.3f} of peer")
    if bounded := sum(tensor.get("bound", False) for tensor in plan["tensors"]):
        notes.append(f"{bounded} bounded")
    if plan["unplanned"]:
        share = unplanned / (unplanned + sum(tensor["bytes"] for tensor in plan["tensors"]))
        notes.append(f"{len(plan['unplanned'])} unplanned, {unplanned} bytes ({share:.2%})")
    print(f"{'ok  ' if good else 'FAIL'} {label}: {', '.join(notes)}", flush=True)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", type=Path, help="a folder with manifest.json, models/ and truth/")
    parser.add_argument("checker", type=Path, help="check_plan.py")
    parser.add_argument("--only", default="", help="a pattern for the models' names")
    args, flags = parser.parse_known_args()
    checker = Checker(args.checker)
    results = [
        passes(checker, entry, dims, flags)
        for entry in [*corpus(args.corpus), *light_zoo()]
        if re.search(args.only, entry.name)
        for dims in bindings(entry)
    ]
    print(f"{sum(results)} of {len(results)} plans pass")
    return int(not results or not all(results))


if __name__ == "__main__":
    sys.exit(main())
