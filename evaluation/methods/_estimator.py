"""A method that fits a predictor to X and y."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import baselines
from baselines import tuning
from bayes_fl.likelihood import get_likelihood
from bayes_fl.numerics import BLOCK, departure_from_normal
from bayes_fl.teacher import has_white_inputs, require_plain, require_white_inputs, stream
from bayes_fl.utils import InputError, choice, flag, import_object, plain, source_hash
from evaluation.methods._costs import CostModel, moments_cost, pass_cost
from evaluation.methods._online import check_online, run_pass, student_layers
from evaluation.methods._pass_file import PassFile
from evaluation.methods._score import score
from evaluation.methods._settings import canonical, resolve_settings, spell_settings
from evaluation.methods._tuning import resolve_space, tuned_cost, with_tuning
from evaluation.registry import Cost, Method, Settings, family_of, registry

_TELL = inspect.Parameter("tell", inspect.Parameter.KEYWORD_ONLY, default=None)
_TUNE = inspect.Parameter("tune", inspect.Parameter.KEYWORD_ONLY, default=False)
_ONLINE = inspect.Parameter("online", inspect.Parameter.KEYWORD_ONLY, default=False)


@dataclass
class Estimator(Method):
    """A class with `fit` and `predict`, as a method of the harness.

    Args:
        name: What a config calls it.
        path: The class, as `package.module:Class`.
        cost_model: Its rough seconds and bytes, from d, k, n and its settings.
        note: What every result of it is conditional on.
        needs: What it must be told beyond the `told_settings` of its class, each with the refusal if it cannot be.
        own_activation: Where the teacher has a link, it keeps its activation.
        white_inputs: It refuses a problem whose inputs are not N(0, I).
        plain_teacher: It refuses a problem with inner layers, or with noise that is not Gaussian.
        tuned_by_default: For our gradient methods. They are tuned unless the user has given a rate or a protocol.
        revision: Raise it when the same settings come to give another result. Stored cells are then computed anew.
        dtype: That in which it computes, if it is known, for the cell's record.
        on_device: Whether it runs on JAX's device, and not always on the CPU.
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
    white_inputs: bool = False
    plain_teacher: bool = False
    tuned_by_default: bool = False
    revision: int = 1
    predicts = True
    learns = True

    @property
    def _class(self) -> Any:
        return import_object("method", self.path)

    @property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        factory = self._class
        try:
            return inspect.signature(factory).parameters
        except (TypeError, ValueError):
            raise InputError(
                f"The method {self.name!r} must be a class with fit and predict."
            ) from None

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Those of the class, `tune`, `online`, and for a user's class also `tell`."""
        return (
            {"tune": _TUNE, "online": _ONLINE}
            | ({} if self._is_baseline else {"tell": _TELL})
            | dict(self._parameters)
        )

    def is_online(self, settings: Settings) -> bool:
        """A class that has its own `online` keeps it, and so does one that takes any setting but makes no pass."""
        return self._takes_online and flag("online", settings.get("online", False))

    @property
    def _takes_online(self) -> bool:
        takes_any = any(one.kind is one.VAR_KEYWORD for one in self._parameters.values())
        return "online" not in self._parameters and (
            hasattr(self._class, "partial_fit") or not takes_any
        )

    def _split(self, settings: Settings) -> tuple[Any, Settings]:
        """The space that `tune` gives, true for the class's own, and the other settings. A class's own `tune` stays."""
        if self._takes_online:
            settings = {name: value for name, value in settings.items() if name != "online"}
        if "tune" in self._parameters:
            return False, settings
        space, _ = tuning.split_extend(settings.get("tune", False))
        return space, {name: value for name, value in settings.items() if name != "tune"}

    def _extends(self, settings: Settings) -> bool:
        space, extend = tuning.split_extend(settings["tune"])
        return space is True and tuning.is_extensible(self._class) if extend is None else extend

    def resolve(self, given: Settings, problem: Any) -> Settings:
        if self.is_online(given):
            return self._resolve_online(given, problem)
        if not self._tunes_unasked(given, problem):
            return self._resolve_with_tuning(given, problem)
        resolved = self._resolve_with_tuning({"tune": True} | given, problem)
        # Where tuning is the default, settings without it must say so, lest they ask for it when given again.
        return {"tune": False} | resolved

    def _tunes_unasked(self, given: Settings, problem: Any) -> bool:
        """Return whether these settings are tuned if they leave out `tune`."""
        if not self.tuned_by_default or "protocol" in given or problem.n < tuning.FEWEST_SAMPLES:
            return False
        fixed = self._resolve(self._split(given)[1], problem)
        return not self.build(fixed, problem)._is_rate_chosen()

    def _resolve_online(self, given: Settings, problem: Any) -> Settings:
        space, fixed = self._split(given)
        if space is not False:
            raise InputError(
                "tune holds the samples in memory, so it cannot go with online. "
                "Give a list of values in its place, as in learning_rate = [0.001, 0.01]."
            )
        return self._resolve(fixed, problem, online=True) | {"online": True}

    def _resolve_with_tuning(self, given: Settings, problem: Any) -> Settings:
        space, fixed = self._split(given)
        resolve = partial(self._resolve, problem=problem)
        if space is False:
            return resolve(fixed)
        _, extend = tuning.split_extend(given["tune"])
        choice_made = {} if extend is None else {"extend": extend}
        if space is True:
            tuning.own_space(self.build(resolved := resolve(fixed), problem))
            return resolved | {"tune": choice_made or True}
        space = resolve_space(space, fixed, partial(spell_settings, self), resolve)
        first = resolve(fixed | {name: values[0] for name, values in space.items()})
        return {name: first[name] for name in fixed} | {"tune": space | choice_made}

    def _resolve(self, given: Settings, problem: Any, online: bool = False) -> Settings:
        # The settings of a class that is given by its path go to it as they were typed.
        spelled = given if self.name == self.path else canonical(given)
        return resolve_settings(self.name, spelled, problem, partial(self._check, online=online))

    def _check(self, settings: Settings, problem: Any, online: bool) -> None:
        from baselines.base import MIN_SAMPLES

        known = family_of(vars(problem)).known(problem)
        for name, refusal in self.needs.items():
            if name not in known and name not in settings:
                raise InputError(refusal)
        if self.white_inputs:
            require_white_inputs("it", problem, advice="")
        if self.plain_teacher:
            require_plain("it", problem, advice="")
        estimator = self.build(settings, problem)
        if (
            _needs_classes(estimator)
            and not get_likelihood(known.get("likelihood", "gaussian")).has_classes
        ):
            raise InputError(
                "it is a classifier, and needs a problem with the likelihood sign or logistic."
            )
        if self._is_baseline and not online and problem.n < MIN_SAMPLES:
            raise InputError(f"it needs at least {MIN_SAMPLES} samples, and n is {problem.n}.")
        if online:
            check_online(estimator, settings, problem)
        elif not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("it needs the methods fit and predict.")
        if hasattr(estimator, "check_settings"):
            estimator.check_settings()

    def cost(self, d: int, k: int, n: int, settings: Settings) -> Cost:
        space, fixed = self._split(settings)
        fixed = {name: one.default for name, one in self._parameters.items()} | fixed
        if self.is_online(settings):
            return pass_cost(d, k, n, *student_layers(self._class, fixed, k))
        if space:
            return tuned_cost(
                space, self._extends(settings), lambda more: self.cost_model(d, k, n, fixed | more)
            )
        return self.cost_model(d, k, n, fixed)

    def code(self) -> str:
        return "" if self._is_baseline else source_hash(self._class)

    @property
    def _is_baseline(self) -> bool:
        return getattr(baselines, getattr(self._class, "__name__", ""), None) is self._class

    def told(self, settings: Settings, problem: Any) -> Settings:
        """What the class or the setting `tell` asks for, of what the problem knows. Other settings come first."""
        known, parameters = family_of(vars(problem)).known(problem), self._parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        wanted = (
            {*getattr(self._class, "told_settings", ()), *self.needs} & set(known) & set(parameters)
        )
        if (
            wanted & {"link", "readouts"} and "noise_var" in parameters
        ):  # without it, neither fixes the labels' law
            wanted.add("noise_var")
        if self.own_activation and "link" in known:
            wanted.discard("activation")
        asked = () if "tell" in parameters else settings.get("tell", ())
        if isinstance(asked, bool):
            asked = list(set(known) & set(parameters)) * asked
        for name in [asked] if isinstance(asked, str) else asked:
            wanted.add(name := choice("thing to tell", name, known))
            if name not in parameters and not takes_any:
                raise InputError(f"it has no setting {name} through which to be told.")
        return {
            name: value for name, value in known.items() if name in wanted and name not in settings
        }

    def build(self, settings: Settings, problem: Any) -> Any:
        """Unless the settings say otherwise, it is seeded by the problem."""
        seed, parameters = _seed(problem), self._parameters
        own = {
            name: value for name, value in settings.items() if name != "tell" or name in parameters
        }
        return self._class(
            **({"random_state": seed} if "random_state" in parameters else {})
            | self.told(settings, problem)
            | own
        )

    def _notes(self, settings: Settings, problem: Any, X: np.ndarray) -> Iterator[str]:
        yield from filter(None, [self.note])
        untold = set(self._parameters) - {*self.told(settings, problem), *settings}
        if not hasattr(self._class, "told_settings") and "tell" not in settings:
            for name in (
                name for name in family_of(vars(problem)).known(problem) if name in untold
            ):
                yield f"keeps its default {name}, not the problem's (see the setting tell)"
        if has_white_inputs(problem) and (departure := departure_from_normal(X)):
            yield f"scored on inputs from N(0, I), but {departure}"

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        if self.is_online(settings):
            return self._compute_pass(problem, settings, checkpoint, progress)
        teacher, X, y = problem.draw()
        space, fixed = self._split(settings)
        if not space:
            estimator, notes = self.build(fixed, problem), list(self._notes(fixed, problem, X))
            estimator.fit(X, y)
            return self._row(estimator, fixed, notes, teacher, problem)
        space = tuning.own_space(self.build(fixed, problem)) if space is True else space
        notes = list(self._notes(fixed | space, problem, X))
        extend = self._extends(settings)
        tuned = tuning.tune_built(
            lambda more: self.build(fixed | more, problem), space, X, y, _seed(problem), extend
        )
        return with_tuning(
            self._row(tuned.estimator, fixed | tuned.chosen, notes, teacher, problem), tuned
        )

    def _compute_pass(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        fixed = self._split(settings)[1]
        file = PassFile.of(checkpoint, problem.settings(), self.path, settings)
        estimator, found = run_pass(self.build(fixed, problem), problem, file, progress)
        first_inputs = next(problem.stream(BLOCK))[0]
        notes = list(self._notes(fixed, problem, first_inputs))
        return self._row(estimator, fixed, notes, problem.teacher(), problem) | found

    def _row(
        self, estimator: Any, settings: Settings, notes: list[str], teacher: Any, problem: Any
    ) -> dict[str, Any]:
        scores = score(estimator, teacher, seed=problem.seed)
        scores |= family_of(vars(problem)).score_estimator(estimator, teacher, problem)
        for path in registry().scores:
            scores |= import_object("score", path)(estimator, teacher, problem)
        width = getattr(estimator, "width", None)
        details = plain(getattr(estimator, "diagnostics_", None)) if self._is_baseline else None
        return scores | {
            "width": width if isinstance(width, int) else None,
            "note": "; ".join(notes) or None,
            "told": ", ".join(self.told(settings, problem)) or "nothing",
            "details": details,
        }


def _needs_classes(estimator: Any) -> bool:
    from sklearn.base import ClassifierMixin

    from baselines.base import Baseline

    return isinstance(estimator, ClassifierMixin) or (
        isinstance(estimator, Baseline) and hasattr(estimator, "predict_proba")
    )


def _seed(problem: Any) -> int:
    return int(stream(problem.seed, "method").integers(2**31))


def method_name(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f'Each method needs one name, as in name = "adam", not {given!r}.')
    return (
        given.strip()
        if ":" in given
        else choice("method", given, registry().methods, "Or your own as module:Class.")
    )


def lookup(name: str) -> Method:
    """A name that is not registered is the path of a user's estimator."""
    return registry().methods.get(name) or Estimator(name, name)
