"""Keyword options, and how each is written as flags for the one parser that checks them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

Size = int | tuple[int, int | None] | range | str


class PlanOptions(TypedDict, total=False):
    """Each is the flag of `onnx-memopt plan` with that name. `None` leaves the default."""

    dims: Mapping[str, Size] | None
    shapes: Mapping[str, Sequence[int]] | None
    bounds: Mapping[str, int] | None
    strategy: Literal["best", "wic", "shared", "pool", "naive"] | None
    reuse: str | Iterable[Literal["view", "inplace", "concat", "addto"]] | None
    reorder: bool | None
    alignment: int | str | None
    keep_inputs: bool | None
    external_io: bool | None
    keep: str | Iterable[str] | None
    constants: Literal["folded", "arena"] | None
    state: Mapping[str, str] | None
    target: str | os.PathLike[str] | None
    pins: Mapping[str, str] | None
    budget: int | str | None
    effort: int | None
    timeout: float | None
    flags: Iterable[str] | None


def _words(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _size(size: Size) -> str:
    if isinstance(size, range):
        return f"{size[0]}..{size[-1]}:{size.step}" if size else str(size)
    if isinstance(size, tuple | list):
        return "..".join("" if end is None else str(end) for end in size)
    return str(size)


def _shape(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape))


def _pairs(flag: str, write: Callable[[Any], str]) -> Callable[[Any], list[str]]:
    return lambda pairs: [f"{flag}={name}={write(value)}" for name, value in dict(pairs).items()]


def _usual(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    return [flag, os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)]


_WRITERS: dict[str, Callable[[Any], list[str]]] = {
    "dims": _pairs("--dim", _size),
    "shapes": _pairs("--shape", _shape),
    "bounds": _pairs("--bound", str),
    "state": _pairs("--state", str),
    "pins": _pairs("--pin", str),
    "reuse": lambda kinds: ["--reuse", ",".join(_words(kinds)) or "none"],
    "keep": lambda names: [f"--keep={name}" for name in _words(names)],
    "reorder": lambda wanted: [] if wanted else ["--no-reorder"],
    "keep_inputs": lambda wanted: ["--keep-inputs"] if wanted else [],
    "external_io": lambda wanted: ["--external-io"] if wanted else [],
    "flags": _words,
}


def as_flags(options: Mapping[str, object]) -> list[str]:
    flags = []
    for name, value in options.items():
        if name not in PlanOptions.__annotations__:
            known = ", ".join(PlanOptions.__annotations__)
            raise TypeError(f"there is no option {name!r}; the options are {known}")
        if value is not None:
            flags += _WRITERS[name](value) if name in _WRITERS else _usual(name, value)
    return flags
