"""A method that fits a predictor to X and y.

Three settings are the harness's, unless the class has one of that name itself:

- `tune` searches a space of settings on held-out samples. It is true, false or a table.
- `online` makes one pass over the problem's stream, with `partial_fit`.
- `tell` names what the class is told of the problem, beyond its `told_settings`.
"""

import inspect
import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import baselines
from baselines import tuning
from bayes_fl.likelihood import get_likelihood
from bayes_fl.numerics import BLOCK, departure_from_normal
from bayes_fl.teacher import Problem, has_white_inputs, require_plain, require_white_inputs, stream
from bayes_fl.utils import InputError, choice, flag, import_object, plain, source_hash
from evaluation.methods._clock import Clock
from evaluation.methods._costs import CostModel, moments_cost, pass_cost
from evaluation.methods._online import check_online, run_pass, student_layers
from evaluation.methods._pass_file import PassFile
from evaluation.methods._score import all_scores
from evaluation.methods._settings import (
    canonical,
    plain_settings,
    refusals_of,
    spell_settings,
    takes_any_setting,
)
from evaluation.methods._shapes import require_shapes, work_sizes
from evaluation.registry import Cost, Method, Settings, family_of, registry

if TYPE_CHECKING:
    from baselines.tuning import Tuning

_TUNE = inspect.Parameter("tune", inspect.Parameter.KEYWORD_ONLY, default=False)
_ONLINE = inspect.Parameter("online", inspect.Parameter.KEYWORD_ONLY, default=False)
_TELL = inspect.Parameter("tell", inspect.Parameter.KEYWORD_ONLY, default=None)

# A problem has these only if it is no plain perceptron. `tell` may name them for any problem.
_KNOWN_IF_UNUSUAL = ("likelihood", "architecture", "biases", "inner", "layers")


@dataclass(frozen=True, kw_only=True)
class _Request:
    """A method's settings, sorted into those for the harness and those for the class."""

    fixed: Settings  # those for the class, and `tell`
    online: bool
    space: Any  # False not to tune, True for the class's own space, or else a table
    extend: bool | None  # whether the search may go beyond the space; None if it is not said


@dataclass
class Estimator(Method):
    """A class with `fit` and `predict`, as a method of the harness.

    Args:
        name: What a config calls it.
        path: The class, as `package.module:Class`.
        cost_model: Its rough seconds and bytes, from d, k, n and its settings.
        dtype: That in which it computes, if it is known, for the cell's record.
        on_device: Whether it runs on JAX's device, and not always on the CPU.
        note: What every result of it is conditional on.
        needs: What it must be told beyond the `told_settings` of its class, each with the refusal
            if it cannot be.
        own_activation: Where the teacher has a link, it keeps its activation.
        white_inputs: It refuses a problem whose inputs are not N(0, I).
        plain_teacher: It refuses a problem with inner layers, or with noise that is not Gaussian.
        tuned_by_default: For our gradient methods. They are tuned unless the user has given a
            rate or a protocol.
        revision: Raise it when the same settings come to give another result. Stored cells are
            then computed anew.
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

    # The class and its settings

    @property
    def _class(self) -> Any:
        return import_object("method", self.path)

    @property
    def _is_baseline(self) -> bool:
        factory = self._class
        return getattr(baselines, getattr(factory, "__name__", ""), None) is factory

    @property
    def _class_parameters(self) -> Mapping[str, inspect.Parameter]:
        factory = self._class
        try:
            return inspect.signature(factory).parameters
        except (TypeError, ValueError):
            raise InputError(
                f"The method {self.name!r} must be a class with fit and predict."
            ) from None

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        ours = [_TUNE, _ONLINE, _TELL]
        return {parameter.name: parameter for parameter in ours} | dict(self._class_parameters)

    def code(self) -> str:
        return "" if self._is_baseline else source_hash(self._class)

    def is_online(self, settings: Settings) -> bool:
        return self._request(settings).online

    def _request(self, settings: Settings) -> _Request:
        parameters = self._class_parameters
        # A class that takes any setting, and cannot make a pass, may mean something by `online`.
        has_own_online = "online" in parameters or (
            takes_any_setting(parameters) and not hasattr(self._class, "partial_fit")
        )
        fixed = dict(settings)
        online = False if has_own_online else flag("online", fixed.pop("online", False))
        tune = False if "tune" in parameters else fixed.pop("tune", False)
        space, extend = tuning.split_extend(tune)
        return _Request(fixed=fixed, online=online, space=space, extend=extend)

    def told(self, settings: Settings, problem: Any) -> Settings:
        """Return what the class or the setting `tell` asks to know, unless the settings have it."""
        known = _known(problem)
        parameters = self._class_parameters
        tellable = set(known) & set(parameters)
        wanted = tellable & {*getattr(self._class, "told_settings", ()), *self.needs}
        if wanted & {"link", "readouts"} and "noise_var" in parameters:
            wanted.add("noise_var")  # without it, neither fixes the labels' law
        if self.own_activation and "link" in known:
            wanted.discard("activation")

        asked = () if "tell" in parameters else settings.get("tell", ())
        if isinstance(asked, bool):
            asked = tellable if asked else ()
        for spelling in [asked] if isinstance(asked, str) else asked:
            name = choice("thing to tell", spelling, [*known, *_KNOWN_IF_UNUSUAL])
            if name not in parameters and not takes_any_setting(parameters):
                raise InputError(f"it has no setting {name} through which to be told.")
            wanted.add(name)
        return {name: known[name] for name in known if name in wanted and name not in settings}

    def build(self, settings: Settings, problem: Any) -> Any:
        """Return an unfitted estimator. Unless the settings say otherwise, the problem seeds it."""
        parameters = self._class_parameters
        arguments = self.told(settings, problem) | settings
        if "tell" not in parameters:
            arguments.pop("tell", None)
        if "random_state" in parameters:
            arguments.setdefault("random_state", _seed(problem))
        return self._class(**arguments)

    # Checking the settings, before any work

    def resolve(self, given: Settings, problem: Any) -> Settings:
        request = self._request(given)
        if request.online:
            if request.space is not False:
                raise InputError(
                    "tune holds the samples in memory, so it cannot go with online. "
                    "Give a list of values in its place, as in learning_rate = [0.001, 0.01]."
                )
            return self._checked(request.fixed, problem, online=True) | {"online": True}

        extension = {} if request.extend is None else {"extend": request.extend}
        if not isinstance(request.space, bool):
            fixed, space = self._checked_with_space(request, problem)
            return fixed | {"tune": space | extension}

        fixed = self._checked(request.fixed, problem)
        tunes_unasked = self._tunes_unasked(fixed, problem)
        is_tuned = request.space if "tune" in given else tunes_unasked
        if is_tuned:
            tuning.own_space(self.build(fixed, problem))  # refuses a class with nothing to tune
            return fixed | {"tune": extension or True}
        # Without `tune`, these settings would ask for tuning when they are given again.
        return fixed | {"tune": False} if tunes_unasked else fixed

    def _tunes_unasked(self, fixed: Settings, problem: Any) -> bool:
        """Return whether these checked settings are tuned if they leave out `tune`."""
        if not self.tuned_by_default or "protocol" in fixed or problem.n < tuning.FEWEST_SAMPLES:
            return False
        return not self.build(fixed, problem)._is_rate_chosen()

    def _checked_with_space(self, request: _Request, problem: Any) -> tuple[Settings, Settings]:
        """Return the fixed settings and the table to tune, with each value checked in its place."""
        space = spell_settings(self, tuning.checked_space(request.space))
        for name in space:
            if name in request.fixed or name in ("tune", "tell"):
                raise InputError(f"{name} is a fixed setting, so it cannot also be under tune.")
        # A class may require any of the tuned settings, so each check gives all of them.
        first = request.fixed | {name: values[0] for name, values in space.items()}
        first = self._checked(first, problem)
        distinct: Settings = {name: [] for name in space}
        for name, values in space.items():
            for value in values:
                checked = self._checked(first | {name: value}, problem)[name]
                if checked not in distinct[name]:
                    distinct[name].append(checked)
        return {name: first[name] for name in request.fixed}, distinct

    def _checked(self, given: Settings, problem: Any, online: bool = False) -> Settings:
        """Return the class's settings as plain values, if they can work on this problem."""
        # The settings of a class that is given by its path go to it as they were typed.
        spelled = given if self.name == self.path else canonical(given)
        settings = plain_settings(self.name, spelled, problem)
        with refusals_of(self.name):
            self._require_possible(settings, problem, online)
        return settings

    def _require_possible(self, settings: Settings, problem: Any, online: bool) -> None:
        from baselines.base import MIN_SAMPLES

        known = _known(problem)
        for name, refusal in self.needs.items():
            if name not in known and name not in settings:
                raise InputError(refusal)
        if self.white_inputs:
            require_white_inputs("it", problem, advice="")
        takes_it = "architecture" in self._class_parameters and "architecture" in known
        if self.plain_teacher and not takes_it:
            require_plain("it", problem, advice="")
        estimator = self.build(settings, problem)
        likelihood = get_likelihood(known.get("likelihood", "gaussian"))
        if _is_classifier(estimator) and not likelihood.has_classes:
            raise InputError(
                "it is a classifier, and needs a problem with the likelihood sign or logistic, "
                "or softmax."
            )
        if online:
            check_online(estimator, settings, problem)
        elif self._is_baseline and problem.n < MIN_SAMPLES:
            raise InputError(f"it needs at least {MIN_SAMPLES} samples, and n is {problem.n}.")
        elif not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("it needs the methods fit and predict.")
        if hasattr(estimator, "check_settings"):
            estimator.check_settings()
        # The tags of a user's class may be scikit-learn's defaults, which say nothing.
        has_tags = self._is_baseline or type(estimator).__module__.startswith("sklearn.")
        if has_tags and isinstance(problem, Problem):
            require_shapes(estimator, problem, is_ours=self._is_baseline)

    # The work

    def cost(self, problem: Settings, settings: Settings) -> Cost:
        d, k, n = work_sizes(problem)
        request = self._request(settings)
        defaults = {name: parameter.default for name, parameter in self._class_parameters.items()}
        fixed = defaults | request.fixed
        if request.online:
            return pass_cost(d, k, n, *student_layers(self._class, fixed, k))
        costs = [self.cost_model(d, k, n, fixed | change) for change in _changes(request.space)]
        fits = 1.0
        if request.space:
            fits += tuning.SEARCH_FITS + self._extends(request) * tuning.EXTENSION_FITS
        # The dearest single value of a table stands for all.
        seconds, memory = map(max, zip(*costs, strict=True))
        return Cost(fits * seconds, memory)

    def _extends(self, request: _Request) -> bool:
        """Return whether the search goes on beyond a best value at the edge of its space."""
        if request.extend is None:
            return request.space is True and tuning.is_extensible(self._class)
        return request.extend

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        request = self._request(settings)
        fixed = request.fixed
        if request.online:
            file = PassFile.of(checkpoint, problem.settings(), self.path, settings)
            estimator, columns = run_pass(self.build(fixed, problem), problem, file, progress)
            first_inputs, _ = next(problem.stream(BLOCK))
            notes = self._notes(fixed, problem, first_inputs)
            return self._row(estimator, fixed, notes, problem.teacher(), problem) | columns

        teacher, X, y = problem.draw()
        if not request.space:
            notes = self._notes(fixed, problem, X)  # first, since a fit may write over X
            estimator = self.build(fixed, problem)
            with Clock() as clock:
                estimator.fit(X, y)
            row = self._row(estimator, fixed, notes, teacher, problem)
            return row | {"fit_cpu_seconds": clock.seconds}

        def build_with(chosen: Settings) -> Any:
            return self.build(fixed | chosen, problem)

        space = tuning.own_space(build_with({})) if request.space is True else request.space
        notes = self._notes(fixed | space, problem, X)
        tune = partial(tuning.tune_built, extend=self._extends(request))
        with Clock() as clock:
            tuned = tune(build_with, space, X, y, _seed(problem))
        notes += [f"warning: {text}" for text in tuned.warnings]
        if any(trial["failure"] for trial in tuned.trials):
            notes.append("some settings failed in tuning")
        row = self._row(tuned.estimator, fixed | tuned.chosen, notes, teacher, problem)
        return row | _tuning_columns(row, tuned) | {"fit_cpu_seconds": clock.seconds}

    def _notes(self, settings: Settings, problem: Any, X: np.ndarray) -> list[str]:
        """Return what a reader should know of a fit with these settings to the inputs X."""
        notes = [self.note] if self.note else []
        if not hasattr(self._class, "told_settings") and "tell" not in settings:
            untold = set(self._class_parameters) - {*self.told(settings, problem), *settings}
            notes += [
                f"keeps its default {name}, not the problem's (see the setting tell)"
                for name in _known(problem)
                if name in untold
            ]
        departure = has_white_inputs(problem) and departure_from_normal(X)
        if departure:
            notes.append(f"scored on inputs from N(0, I), but {departure}")
        return notes

    def _row(
        self, estimator: Any, settings: Settings, notes: list[str], teacher: Any, problem: Any
    ) -> dict[str, Any]:
        """Return the row's values for a fitted estimator."""
        added: dict[str, Any] = {}
        for path in registry().scores:
            added |= import_object("score", path)(estimator, teacher, problem)
        # The benchmark has its own test inputs, and a prediction can cost as much as a fit.
        measured = added.pop("measured", None)
        scores = all_scores(estimator, teacher, problem.seed, measured=measured)
        scores |= family_of(vars(problem)).score_estimator(estimator, teacher, problem)
        scores |= added
        width = getattr(estimator, "width", None) if getattr(estimator, "has_width", True) else None
        if self._is_baseline and hasattr(estimator, "rank_"):
            scores["k_c_measured"] = estimator.rank_
        details = plain(getattr(estimator, "diagnostics_", None)) if self._is_baseline else None
        return scores | {
            "width": width if isinstance(width, int) else None,
            "note": "; ".join(notes) or None,
            "told": ", ".join(self.told(settings, problem)) or None,
            "details": details,
        }


def _changes(space: Any) -> list[Settings]:
    """Return each value of a table as a setting of its own. Without a table, nothing changes."""
    if isinstance(space, bool):
        return [{}]
    return [{name: value} for name, values in space.items() for value in values]


def _tuning_columns(row: dict[str, Any], tuned: "Tuning") -> dict[str, Any]:
    """Return what the search adds to the row of its last fit, or changes in it."""
    columns = {
        "tuned": json.dumps(plain(tuned.chosen), sort_keys=True),
        "warnings": tuned.warnings,
        "warning_codes": ["tuning_edge"] * len(tuned.warnings),
        "details": (row["details"] or {}) | {"trials": plain(tuned.trials)},
    }
    curve = row.get("curve") or {}
    if "flops" in curve:  # the last fit goes on from the search, and so owes its work
        searched = sum(trial.get("flops", 0) for trial in tuned.trials)
        columns["curve"] = curve | {"flops": [searched + flops for flops in curve["flops"]]}
    return columns


def _is_classifier(estimator: Any) -> bool:
    from sklearn.base import ClassifierMixin

    from baselines.base import Baseline

    return isinstance(estimator, ClassifierMixin) or (
        isinstance(estimator, Baseline) and hasattr(estimator, "predict_proba")
    )


def _known(problem: Any) -> Settings:
    return family_of(vars(problem)).known(problem)


def _seed(problem: Any) -> int:
    return int(stream(problem.seed, "method").integers(2**31))


def method_name(given: object) -> str:
    """Return the registered name that the user means, or the path of their own class."""
    if not isinstance(given, str):
        raise InputError(f'Each method needs one name, as in name = "adam", not {given!r}.')
    if ":" in given:
        return given.strip()
    return choice("method", given, registry().methods, "Or your own as module:Class.")


def lookup(name: str) -> Method:
    """Return the method. A name that is not registered is the path of a user's estimator."""
    return registry().methods.get(name) or Estimator(name, path=name)
