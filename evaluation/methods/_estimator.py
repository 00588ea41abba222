"""A method that fits a predictor to X and y."""

import inspect
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import baselines
from bayes_fl.teacher import stream
from bayes_fl.utils import InputError, choice, import_object, plain, source_hash
from evaluation.methods._costs import CostModel, moments_cost
from evaluation.methods._score import score
from evaluation.methods._settings import canonical, resolve_settings
from evaluation.registry import Cost, Method, Settings, family_of, registry


@dataclass
class Estimator:
    """A class with `fit` and `predict`, as a method of the harness.

    Args:
        name: What a config calls it.
        path: The class, as `package.module:Class`.
        cost_model: Its rough seconds and bytes, from d, k, n and its settings.
        note: What every result of it is conditional on.
        needs: What it must be told beyond the `told_settings` of its class, each with the refusal if it cannot be.
        own_activation: Where the teacher has a link, it keeps its activation.
    """

    name: str
    path: str
    cost_model: CostModel = moments_cost(8)
    _: KW_ONLY
    dtype: str | None = None
    on_device: bool = True
    note: str | None = None
    needs: Mapping[str, str] = field(default_factory=dict)
    own_activation: bool = False
    predicts, is_optimal = True, False

    @cached_property
    def _class(self) -> Any:
        return import_object("method", self.path)

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        factory = self._class
        try:
            return inspect.signature(factory).parameters
        except (TypeError, ValueError):
            raise InputError(f"The method {self.name!r} must be a class with fit and predict.") from None

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return self._parameters

    def resolve(self, given: Settings, problem: Any) -> Settings:
        # The settings of a class that is given by its path go to it as they were typed.
        return resolve_settings(self.name, given if self.name == self.path else canonical(given), problem, self._check)

    def _check(self, settings: Settings, problem: Any) -> None:
        known = family_of(vars(problem)).known(problem)
        for name, refusal in self.needs.items():
            if name not in known and name not in settings:
                raise InputError(refusal)
        estimator = self.build(settings, problem)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("it needs the methods fit and predict.")
        if hasattr(estimator, "check_settings"):
            estimator.check_settings()

    def cost(self, d: int, k: int, n: int, settings: Settings) -> Cost:
        return self.cost_model(d, k, n, {name: one.default for name, one in self._parameters.items()} | settings)

    def code(self) -> str:
        return "" if self._is_baseline else source_hash(self._class)

    @property
    def _is_baseline(self) -> bool:
        return getattr(baselines, getattr(self._class, "__name__", ""), None) is self._class

    def build(self, settings: Settings, problem: Any) -> Any:
        """Unless the settings say otherwise it is seeded by the problem, and told what it asks for."""
        known = family_of(vars(problem)).known(problem)
        wanted = {*getattr(self._class, "told_settings", ()), *self.needs} & set(known) & set(self._parameters)
        if wanted & {"link", "readouts"}:  # neither fixes the law of the labels without the noise
            wanted.add("noise_var")
        if self.own_activation and "link" in known:
            wanted.discard("activation")
        supplied = {name: known[name] for name in wanted}
        supplied["random_state"] = int(stream(problem.seed, "method").integers(2**31))
        return self._class(**{name: value for name, value in supplied.items() if name in self._parameters} | settings)

    def compute(self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool) -> dict[str, Any]:
        teacher, X, y = problem.draw()
        estimator = self.build(settings, problem)
        estimator.fit(X, y)
        scores = score(estimator, teacher, seed=problem.seed)
        scores |= family_of(vars(problem)).score_estimator(estimator, teacher, problem)
        for path in registry().scores:
            scores |= import_object("score", path)(estimator, teacher, problem)
        width = getattr(estimator, "width", None)
        details = plain(getattr(estimator, "diagnostics_", None)) if self._is_baseline else None
        return scores | {"width": width if isinstance(width, int) else None, "note": self.note, "details": details}


def method_name(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f'Each method needs one name, as in name = "adam", not {given!r}.')
    return (
        given.strip() if ":" in given else choice("method", given, registry().methods, "Or your own as module:Class.")
    )


@cache
def lookup(name: str) -> Method:
    """A name that is not registered is the path of a user's estimator."""
    return registry().methods.get(name) or Estimator(name, name)
