"""Putting our session in the place of ONNX Runtime's. This module loads nothing compiled."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Literal

Memory = int | str | Literal["auto", "least"] | None

_MOST_REPORTS = 1000


@dataclass
class _Process:
    is_installed: bool = False
    memory: Memory = None
    # Each gives what is known of one session, also after that has ended.
    reports: deque[Callable[[], dict[str, Any]]] = field(
        default_factory=lambda: deque(maxlen=_MOST_REPORTS)
    )


process = _Process()


def _swap(onnxruntime: Any) -> None:
    session = importlib.import_module("._session", __package__)
    # If that module is the one that is importing ONNX Runtime, it makes the swap when it has ended.
    if hasattr(session, "swap_into"):
        session.swap_into(onnxruntime)


class _SwapOnImport:
    """Waits for the program's own import, so that what it sets before that still has its effect."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "onnxruntime" or self not in sys.meta_path:
            return None
        position = sys.meta_path.index(self)
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(position, self)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_swap(module: ModuleType) -> None:
            execute(module)
            _swap(module)

        spec.loader.exec_module = execute_and_swap  # type: ignore[method-assign]
        return spec


def install(memory: Memory = None) -> None:
    """Has every later `onnxruntime.InferenceSession` be ours. Together they keep within `memory`.

    Call it before importing the libraries that make sessions.
    """
    if memory is not None or process.memory is not None:
        importlib.import_module("._api", __package__)
        importlib.import_module("._core", __package__).set_process_memory({"memory": memory})
    was_installed, process.is_installed, process.memory = process.is_installed, True, memory
    if sys.modules.get("onnxruntime") is not None:
        _swap(sys.modules["onnxruntime"])
    elif not was_installed:
        sys.meta_path.insert(0, _SwapOnImport())


def session_reports() -> list[dict[str, Any]]:
    """For each session of this process: its largest run, or why it was left to ONNX Runtime."""
    return [report() for report in list(process.reports)]


def describe_sessions() -> str:
    """The same, as `exec --report` prints it."""

    def size(count: int) -> str:
        return f"{count / (1 << 20):.1f} MiB"

    lines = []
    for report in session_reports():
        name = repr(report["model"])
        if report["left_because"]:
            lines.append(f"{name} was left to ONNX Runtime: {report['left_because']}.")
        elif not report["peak"]:
            lines.append(f"{name} was loaded from {report['loaded_from']}, and never ran.")
        else:
            parts = [
                f"{key.replace('_', ' ')} {size(n)}" for key, n in report["parts"].items() if n
            ]
            lines += [
                f"{name} was loaded from {report['loaded_from']}, and took {size(report['peak'])}.",
                *([f"  Its limit: {size(report['limit'])}."] if report["limit"] else []),
                f"  By part: {', '.join(parts)}.",
                f"  Its largest input: {report['largest_input']}.",
                *(f"  Split: {split}." for split in report["splits"] or ["not at all"]),
            ]
    return "".join(f"{line}\n" for line in lines)
