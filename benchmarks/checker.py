"""Plans a model with the program, and has an independent checker judge the result."""

import importlib.util
import tempfile
from pathlib import Path
from typing import Any

from corpus import dim_flags, memopt


class Rejected(Exception):
    """The program or the checker said no."""


class Checker:
    """A script with `check(planned, original, truth)`, which returns the plan or raises BadPlan."""

    def __init__(self, script: Path) -> None:
        spec = importlib.util.spec_from_file_location(script.stem, script)
        if spec is None or spec.loader is None:
            raise SystemExit(f"{script} is not a Python file")
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)

    def checked_plan(
        self, model: Path, dims: dict[str, int], flags: list[str], truth: Path | None = None
    ) -> dict[str, Any]:
        """The plan, with `unplanned_bytes` added."""
        with tempfile.TemporaryDirectory() as folder:
            planned = Path(folder) / model.name
            try:
                memopt("plan", model, "-o", planned, *dim_flags(dims), *flags)
                plan: dict[str, Any] = self.module.check(planned, model, truth)
            except (RuntimeError, self.module.BadPlan) as error:
                raise Rejected(str(error)) from None
        return plan
