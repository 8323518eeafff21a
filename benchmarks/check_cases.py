"""Runs a folder of small awkward models, whose cases.json says what each must get.

A `plan` case must pass the checker with its stated sizes. A `refuse` case must exit 2 within a
second, name its cause and leave no file. Flags that this script does not know go to `plan`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from checker import Checker, Rejected
from corpus import BINARY, dim_flags

MAX_REFUSAL_SECONDS = 1


def check_planned(checker: Checker, model: Path, case: dict[str, Any], flags: list[str]) -> str:
    plan = checker.checked_plan(model, case["dims"], flags)
    sizes = {t["name"]: t["bytes"] for t in plan["tensors"] if not t.get("scope")}
    for name, size in case.get("bytes", {}).items():
        if sizes.get(name) != size:
            raise Rejected(f"{name} has {sizes.get(name)} bytes, and should have {size}")
    return f"arena {plan['arena_bytes']}, unplanned {[t['name'] for t in plan['unplanned']]}"


def check_refused(model: Path, case: dict[str, Any], flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BINARY), "plan", str(model), "-o", "out.onnx", *dim_flags(case["dims"])]
        start = time.perf_counter()
        result = subprocess.run(command + flags, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        left = [path.name for path in Path(folder).iterdir()]
    # The file's own name may hold the words that are looked for.
    message = result.stderr.replace(str(model), "MODEL").strip()
    named = any(word in message.lower() for word in case["message_has"])
    if result.returncode != 2 or seconds > MAX_REFUSAL_SECONDS or left or not named:
        raise Rejected(f"status {result.returncode} in {seconds:.2f} s, left {left}: {message}")
    return f"{seconds:.2f} s, {message}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("cases", type=Path, help="a folder with cases.json and the models")
    parser.add_argument("checker", type=Path, help="check_plan.py")
    args, flags = parser.parse_known_args()
    checker = Checker(args.checker)
    cases = json.loads((args.cases / "cases.json").read_text())
    passed = 0
    for case in cases:
        model = args.cases.resolve() / f"{case['name']}.onnx"
        try:
            if case["expect"] == "plan":
                note = check_planned(checker, model, case, flags)
            else:
                note = check_refused(model, case, flags)
        except Rejected as error:
            print(f"FAIL {case['name']}: {error}")
        else:
            print(f"ok   {case['name']}: {note}")
            passed += 1
    print(f"{passed} of {len(cases)} cases pass")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
