"""A method that is given the whole problem, and so may use its teacher or its theory."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_fl.utils import import_object, plain
from evaluation.methods._settings import canonical, resolve_settings
from evaluation.registry import Cost, Method, Settings


@dataclass
class Analysis(Method):
    """`path` names a frozen dataclass of the settings, with `check(problem)`, `cost(d, k, n)` and `solve(problem)`.

    It may also have `chosen_for(problem)`, which returns the defaults that depend on the problem.
    """

    name: str
    path: str
    dtype: str | None = "float64"
    on_device: bool = False
    predicts: bool = False
    revision: int = 1

    @property
    def _class(self) -> Any:
        return import_object("method", self.path)

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._class).parameters

    def resolve(self, given: Settings, problem: Any) -> Settings:
        own = resolve_settings(
            self.name, canonical(given), problem, lambda own, _: self._class(**own).check(problem)
        )
        chosen = self._class.chosen_for(problem) if hasattr(self._class, "chosen_for") else {}
        return chosen | own

    def cost(self, d: int, k: int, n: int, settings: Settings) -> Cost:
        return self._class(**settings).cost(d, k, n)

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        return plain(self._class(**settings).solve(problem))
