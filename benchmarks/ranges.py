"""Plans each corpus model once over the span of its recorded bindings, and resolves it at each.

    ranges.py CORPUS CHECKER [--weights FOLDER] [--only NAME]... [--bindings N]

Compares each resolved arena with a plan made for that binding alone, there and at N seeded bindings
more. With --weights, a folder of models that can run, it does `run --check` at those instead.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from pathlib import Path

from checker import Checker
from corpus import Entry, corpus, dim_flags, memopt, plan_summary

Dims = dict[str, int]

# What a user of a decoder with a cache knows, and its file does not say.
RELATION = ("total", "past", "sequence")


def recorded_bindings(entry: Entry) -> list[Dims]:
    assert entry.truth is not None
    return [case["dims"] for case in json.loads(gzip.decompress(entry.truth.read_bytes()))["cases"]]


def span_flags(bindings: list[Dims]) -> list[str]:
    flags = []
    for name in bindings[0]:
        values = [binding[name] for binding in bindings]
        related = name == RELATION[0] and set(RELATION) <= bindings[0].keys()
        span = "+".join(RELATION[1:]) if related else f"{min(values)}..{max(values)}"
        flags.append(f"--dim={name}={span}")
    return flags


def seeded_bindings(ranges: dict[str, str], count: int) -> list[Dims]:
    """Both ends, and then values in between: small ones as often as large."""
    values = {}
    for name, text in ranges.items():
        low, high, step = map(int, [*text.replace("..", ":").split(":"), "1"][:3])
        values[name] = range(low, high + 1, step)
    bindings = [{name: v[end] for name, v in values.items()} for end in (0, -1)]
    rng = random.Random(0)
    for _ in range(100 * count):
        skew = rng.choice([1, 3])
        binding = {name: v[int(len(v) * rng.random() ** skew)] for name, v in values.items()}
        if binding not in bindings:
            bindings.append(binding)
    return bindings[:count]


def excess(entry: Entry, planned: Path, binding: Dims, *flags: str | Path) -> float:
    resolved = json.loads(memopt("resolve", planned, "--json", *dim_flags(binding), *flags))
    alone = plan_summary(entry.path, resolved["dims"])
    return float(100 * (resolved["arena_bytes"] / alone["arena_bytes"] - 1))


def measure(entry: Entry, checker: Checker, arguments: argparse.Namespace, folder: Path) -> str:
    bindings = recorded_bindings(entry)
    source = arguments.weights / entry.path.name if arguments.weights else entry.path
    planned, resolved = folder / "planned.onnx", folder / "resolved.onnx"
    start = time.perf_counter()
    ranges = plan_summary(source, {}, "-o", planned, *span_flags(bindings))["ranges"]
    seconds = time.perf_counter() - start
    seeded = seeded_bindings(ranges["dims"], arguments.bindings)
    if arguments.weights:
        for seed, binding in enumerate(seeded):
            memopt("run", planned, "--check", f"--seed={seed}", *dim_flags(binding))
        return f"{entry.name}: run --check passes at {len(seeded)} bindings of {ranges['dims']}"
    recorded = []
    for binding in bindings:
        recorded.append(excess(entry, planned, binding, "-o", resolved))
        if checker.module.check(resolved, entry.path, entry.truth)["unplanned"]:
            raise SystemExit(f"{entry.name} at {binding}: something is unplanned")
    others = [(excess(entry, planned, binding), str(binding)) for binding in seeded]
    worst, where = max(others, default=(0, ""))
    return (
        f"| {entry.name} | {ranges['layouts']} | {seconds:.2f} s | {max(recorded):.1f}% "
        f"| {worst:.1f}% {where if worst > 5 else ''}|"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("checker", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--only", action="append")
    parser.add_argument("--bindings", type=int, default=20)
    arguments = parser.parse_args()
    checker = Checker(arguments.checker)
    print("| Model | Layouts | Planning | Most over, recorded | Most over, seeded |")
    for entry in corpus(arguments.corpus):
        if entry.plain and entry.dims and entry.name in (arguments.only or [entry.name]):
            with tempfile.TemporaryDirectory() as folder:
                print(measure(entry, checker, arguments, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
