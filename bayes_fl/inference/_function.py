"""A user's NumPyro function: how to call it, and whether `infer` can sample it."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import init_to_median
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from bayes_fl.inference._columns import listed
from bayes_fl.inference._data import Data
from bayes_fl.inference._laws import bare, fresh_labels, log_likelihoods, watched_predictions
from bayes_fl.utils import InputError

Function = Callable[..., Any]
Shapes = dict[str, tuple[int, ...]]
_TYPES = {"i": int, "b": bool}


class Form(NamedTuple):
    """How the function gets its data. The types are NumPy's letters for floats, integers and truth values."""

    inputs: str = "f"
    labels: str = "f"
    as_numpy: bool = (
        False  # as NumPyro's own MCMC gives them; large data then make the compilation slow
    )

    def arguments(self, X: np.ndarray, y: np.ndarray | None, dtype: str) -> Any:
        """A tree for compiled code, which unpacks to X and y."""
        floats = float if self.as_numpy else dtype
        X = np.asarray(X, _TYPES.get(self.inputs, floats))
        y = None if y is None else np.asarray(y, _TYPES.get(self.labels, floats))
        return _Constants((X, y)) if self.as_numpy else (X, y)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class _Constants:
    arrays: tuple[Any, ...]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.arrays)


@dataclass(
    frozen=True, eq=False
)  # so that each run compiles afresh, and sees what the function's globals now hold
class OwnFunction:
    function: Function
    observed: str
    latent: Sequence[str]
    dtype: str
    form: Form

    def arguments(self, X: np.ndarray, y: np.ndarray | None) -> Any:
        return self.form.arguments(X, y, self.dtype)

    def law(self, draw: dict[str, Any], arguments: Any) -> Any:
        """The distribution of the labels, as NumPyro's `log_likelihood` and `Predictive` find it."""
        fixed = handlers.substitute(
            handlers.seed(self.function, 0), {name: draw[name] for name in self.latent}
        )
        return handlers.trace(fixed).get_trace(*arguments)[self.observed]["fn"]


@contextmanager
def numpyro_settings(dtype: str) -> Iterator[None]:
    with (
        jax.enable_x64(dtype == "float64"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
        jax.debug_nans(False),  # a trial point may have no density, and a law no mean
        jax.debug_infs(False),
    ):
        yield


@contextmanager
def apart_from_other_precision(dtype: str) -> Iterator[None]:
    """JAX remembers the type to which it cast a global NumPy array, and fails when the other precision meets it."""
    differs = (dtype == "float64") != jax.enable_x64.value

    def forget() -> None:
        if differs:
            jax.clear_caches()
            gc.collect()

    forget()
    try:
        yield
    finally:
        forget()


class Sites(NamedTuple):
    observed: str
    latent: Shapes
    deterministic: dict[
        str, tuple[int, ...] | None
    ]  # None for a value that is no array of real numbers
    weighted: bool  # whether a row adds anything but its own log likelihood to the log density
    is_discrete: bool  # whether the labels' law draws integers


def examine(function: Function, data: Data, dtype: str) -> tuple[OwnFunction, Sites]:
    """Find a form of the data in which everything that a run needs of the function can be compiled."""
    errors: list[Exception] = []
    for form in _forms(data):
        try:
            sites = _sites(function, form.arguments(data.X, data.y, dtype))
        except Exception as error:  # the user's code may raise anything
            errors.append(error)
        else:
            _require_no_site_for_each_row(
                function, sites, form.arguments(data.X[:-1], data.y[:-1], dtype)
            )
            return OwnFunction(function, sites.observed, list(sites.latent), dtype, form), sites
    if refusals := [error for error in errors if isinstance(error, InputError)]:
        raise refusals[-1]
    inputs = ""
    if data.encoding:
        inputs = f" of the inputs {listed([repr(name) for name in data.encoding.input_names()])}"
    raise InputError(
        f"A NumPyro model must run under jax.jit as model(X, y), where X is an array{inputs}, with "
        "a law for y that can be sampled. "
        f"This one raised {type(errors[-1]).__name__}: {errors[-1]}"
    ) from errors[-1]


def _forms(data: Data) -> list[Form]:
    """Floats come first, since they suit all but the functions that index with their data."""
    inputs = dict.fromkeys(["f", data.kinds[0]])
    labels = dict.fromkeys(["f", data.kinds[1], "f" if np.any(data.y % 1) else "i"])
    return [
        Form(*kinds, as_numpy) for as_numpy in (False, True) for kinds in product(inputs, labels)
    ]


def _trace(function: Function, arguments: Any) -> dict[str, Any]:
    model = handlers.substitute(handlers.seed(function, 0), substitute_fn=init_to_median)
    return handlers.trace(model).get_trace(*arguments)


def _sites(function: Function, arguments: Any) -> Sites:
    found = []

    def run(arguments: Any) -> None:
        X, y = arguments
        trace = _trace(function, (X, y))
        samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
        observed = _observed_site(samples, y)
        latent = _latent_values(samples)
        law = samples[observed]["fn"]
        watched_predictions(law, y)
        is_discrete = fresh_labels(law, jax.random.key(0), y.shape).dtype.kind in "iub"
        point = unconstrain_fn(function, (X, y), {}, latent)
        jax.grad(lambda point: potential_energy(function, (X, y), {}, point))(point)
        values = constrain_fn(function, (X, y), {}, point, return_deterministic=True)
        derived = {
            name: _shape(values[name]) for name in trace if name in values and name not in latent
        }
        others = [
            site for name, site in samples.items() if site["is_observed"] and name != observed
        ]
        weighted = samples[observed]["scale"] is not None or any(
            site["fn"].batch_shape == y.shape for site in others
        )
        shapes = {name: np.shape(value) for name, value in latent.items()}
        found.append(Sites(observed, shapes, derived, weighted, is_discrete))

    jax.eval_shape(run, arguments)
    return found[0]


def _shape(value: Any) -> tuple[int, ...] | None:
    is_array = isinstance(value, jax.Array | np.ndarray | np.number | int | float)
    return np.shape(value) if is_array and jax.numpy.result_type(value).kind in "fiub" else None


def _observed_site(samples: dict[str, Any], y: Any) -> str:
    names = [name for name, site in samples.items() if site["is_observed"] and site["value"] is y]
    if len(names) != 1:
        raise InputError(
            f"A NumPyro model needs one site with obs=y, and this one has {len(names)}. "
            "To observe a function of the labels, give that as y."
        )
    name, law = names[0], samples[names[0]]["fn"]
    if law.shape() not in ((), (1,), y.shape):
        raise InputError(
            f"The site {name!r} must have the shape of y, {y.shape}, not {law.shape()}."
        )
    if bare(law).event_shape or log_likelihoods(law, y).shape != y.shape:
        raise InputError(
            f"The site {name!r} has one joint law for all rows, so no row can be predicted or left out."
        )
    return name


def _latent_values(samples: dict[str, Any]) -> dict[str, Any]:
    latent = {name: site for name, site in samples.items() if not site["is_observed"]}
    if not latent:
        raise InputError("The NumPyro model has no latent site, so there is nothing to infer.")
    for name, site in latent.items():
        if site["fn"].support.is_discrete:
            raise InputError(
                f"The site {name!r} is discrete, and these samplers need gradients. Sum it out."
            )
    return {name: site["value"] for name, site in latent.items()}


def _require_no_site_for_each_row(function: Function, sites: Sites, one_row_less: Any) -> None:
    def latent_values(arguments: Any) -> dict[str, Any]:
        return {
            name: site["value"]
            for name, site in _trace(function, arguments).items()
            if name in sites.latent
        }

    try:
        fewer = jax.eval_shape(latent_values, one_row_less)
    except (
        Exception
    ):  # it is written for exactly these rows, and `predict` will say so of any others
        return
    X, _ = one_row_less
    for name, value in fewer.items():
        if len(X) in value.shape and value.shape != sites.latent[name]:
            raise InputError(
                f"The site {name!r} has a value for each row, so it cannot predict new rows. Sum it out."
            )
