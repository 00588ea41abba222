"""A user's NumPyro function: how to call it, whether `infer` can sample it, and its labels' law."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.infer import init_to_median
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from bayes_fl.inference.tables import Data
from bayes_fl.utils import InputError, listed

Function = Callable[..., Any]
Shapes = dict[str, tuple[int, ...]]
_TYPES = {"i": int, "b": bool}
_WRAPPERS = (dist.Independent, dist.MaskedDistribution, dist.ExpandedDistribution)
_CATEGORICAL = (dist.CategoricalLogits, dist.CategoricalProbs)


class Form(NamedTuple):
    """How the function gets its data.

    Attributes:
        inputs: The type of X, as NumPy's letter for floats, integers or truth values: f, i or b.
        labels: The type of y, likewise.
        as_numpy: Whether they are NumPy's arrays, as NumPyro's own MCMC gives them. They are then
            constants of the compiled code, so large data make the compilation slow.
    """

    inputs: str = "f"
    labels: str = "f"
    as_numpy: bool = False

    def arguments(self, X: np.ndarray, y: np.ndarray | None, dtype: str) -> Any:
        """Return an argument for compiled code, which unpacks to X and y."""
        floats = float if self.as_numpy else dtype
        X = np.asarray(X, _TYPES.get(self.inputs, floats))
        y = None if y is None else np.asarray(y, _TYPES.get(self.labels, floats))
        return _Constants((X, y)) if self.as_numpy else (X, y)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class _Constants:
    """Arrays that `jax.jit` passes on as they are, and does not trace."""

    arrays: tuple[Any, ...]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.arrays)


@dataclass(frozen=True, eq=False)
class OwnFunction:
    """A user's function, with the names of its sites and the way to call it.

    No two are equal, so each run compiles afresh and sees what the function's globals now hold.
    """

    function: Function
    observed: str
    latent: Sequence[str]
    dtype: str
    form: Form

    def arguments(self, X: np.ndarray, y: np.ndarray | None) -> Any:
        """Return an argument for compiled code, which unpacks to X and y in the function's form."""
        return self.form.arguments(X, y, self.dtype)

    def law(self, draw: dict[str, Any], arguments: Any) -> Any:
        """Return the distribution of the labels for one draw, as NumPyro's `Predictive` does."""
        values = {name: draw[name] for name in self.latent}
        fixed = handlers.substitute(handlers.seed(self.function, 0), values)
        return handlers.trace(fixed).get_trace(*arguments)[self.observed]["fn"]

    def initial_values(self, arguments: Any, seed: Any, given: dict[str, Any]) -> dict[str, Any]:
        """Return unconstrained values: those given, and for any other site its prior's median."""
        trace = _trace(self.function, arguments, jax.random.key(seed), given)
        values = {name: trace[name]["value"] for name in self.latent}
        return unconstrain_fn(self.function, tuple(arguments), {}, values)


@contextmanager
def numpyro_settings(dtype: str) -> Iterator[None]:
    """Within the block, JAX has this precision and the settings that NumPyro's code expects."""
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
    """Clear JAX's caches before and after the block, if its precision is not the current one.

    JAX remembers the type to which it cast a global NumPy array, and fails when the other
    precision meets that array.
    """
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


# What the distribution of the labels says of each row


def bare(law: Any) -> Any:
    """Return the law without its plates, masks and events, which only say how the rows count."""
    while isinstance(law, _WRAPPERS):
        law = law.base_dist
    return law


def log_likelihoods(law: Any, y: Any) -> Array:
    """Return each row's log likelihood, even after `to_event`. It is 0 for a masked row."""
    while isinstance(law, dist.Independent):
        law = law.base_dist
    return law.log_prob(y)


def fresh_labels(law: Any, key: Array, shape: tuple[int, ...]) -> Array:
    """Return labels of this shape that are drawn from the law. The rows are on the last axis."""
    return bare(law).expand(shape[-1:]).sample(key, shape[:-1])


def has_unordered_classes(law: Any) -> bool:
    """Return whether the law is categorical. `OrderedLogistic`, which is a subclass, is not."""
    return type(bare(law)) in _CATEGORICAL


def centres(law: Any, rows: int) -> Array:
    """Return each label's mean, or the centre of a symmetric law that may have none.

    It is NaN where NumPyro has no formula for the mean, and infinite where the law has no mean.
    """
    law = bare(law)
    if isinstance(law, dist.Cauchy | dist.StudentT):
        centre = law.loc
    elif isinstance(law, _CATEGORICAL):
        centre = law.probs @ jnp.arange(law.probs.shape[-1])
    else:
        try:
            centre = jnp.where(jnp.isfinite(law.mean), law.mean, jnp.inf)
        except NotImplementedError:
            centre = jnp.nan
    return jnp.broadcast_to(centre, (rows,)).astype(jax.dtypes.canonicalize_dtype(float))


def watched_predictions(law: Any, y: Any) -> Array:
    """Return each row's centre or, where it has none, the log density of its label."""
    centre = centres(law, len(y))
    return jnp.where(jnp.isfinite(centre), centre, bare(law).log_prob(y))


# Examining the function before a run


class Sites(NamedTuple):
    """What a trace of the function shows: the names and shapes of its sites."""

    observed: str
    latent: Shapes
    deterministic: dict[str, tuple[int, ...] | None]  # None for what is no array of real numbers
    weighted: bool  # whether a row adds anything but its own log likelihood to the log density
    is_discrete: bool  # whether the labels' law draws integers


def examine(function: Function, data: Data, dtype: str) -> tuple[OwnFunction, Sites]:
    """Return the function with the first form of the data in which it compiles, and its sites."""
    errors: list[Exception] = []
    for form in _forms(data):
        try:
            sites = _sites(function, form.arguments(data.X, data.y, dtype))
        except Exception as error:  # the user's code may raise anything
            errors.append(error)
            continue
        one_row_less = form.arguments(data.X[:-1], data.y[:-1], dtype)
        _require_no_site_for_each_row(function, sites, one_row_less)
        return OwnFunction(function, sites.observed, list(sites.latent), dtype, form), sites

    refusals = [error for error in errors if isinstance(error, InputError)]
    if refusals:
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
    """Return the forms to try. Floats come first, and suit all but functions that index by data."""
    input_kind, label_kind = data.kinds
    inputs = dict.fromkeys(["f", input_kind])
    labels = dict.fromkeys(["f", label_kind, "f" if np.any(data.y % 1) else "i"])
    return [
        Form(inputs=of_inputs, labels=of_labels, as_numpy=as_numpy)
        for as_numpy, of_inputs, of_labels in product((False, True), inputs, labels)
    ]


def _trace(
    function: Function, arguments: Any, seed: Any = 0, given: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Return NumPyro's trace with the `given` values, and any other site at a median of draws."""
    model = handlers.substitute(handlers.seed(function, seed), substitute_fn=init_to_median)
    return handlers.trace(handlers.substitute(model, given or {})).get_trace(*arguments)


def _sites(function: Function, arguments: Any) -> Sites:
    """Return the sites, once all that a run needs of the function has been traced without fault."""
    found = []  # `eval_shape` can return only arrays
    jax.eval_shape(lambda traced: found.append(_traced_sites(function, *traced)), arguments)
    return found[0]


def _traced_sites(function: Function, X: Any, y: Any) -> Sites:
    trace = _trace(function, (X, y))
    samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
    observed = _observed_site(samples, y)
    latent = _latent_values(samples)

    # A run computes each of these, so a function that fails at one is refused now.
    law = samples[observed]["fn"]
    watched_predictions(law, y)
    labels = fresh_labels(law, jax.random.key(0), y.shape)
    point = unconstrain_fn(function, (X, y), {}, latent)
    jax.grad(lambda point: potential_energy(function, (X, y), {}, point))(point)
    values = constrain_fn(function, (X, y), {}, point, return_deterministic=True)

    derived = [name for name in trace if name in values and name not in latent]
    factors = [site for name, site in samples.items() if site["is_observed"] and name != observed]
    has_row_factors = any(site["fn"].batch_shape == y.shape for site in factors)
    return Sites(
        observed=observed,
        latent={name: np.shape(value) for name, value in latent.items()},
        deterministic={name: _shape(values[name]) for name in derived},
        weighted=samples[observed]["scale"] is not None or has_row_factors,
        is_discrete=labels.dtype.kind in "iub",
    )


def _shape(value: Any) -> tuple[int, ...] | None:
    """Return the shape of an array of real numbers, or None for any other value."""
    is_array = isinstance(value, Array | np.ndarray | np.number | int | float)
    return np.shape(value) if is_array and jnp.result_type(value).kind in "fiub" else None


def _observed_site(samples: dict[str, Any], y: Any) -> str:
    """Return the name of the site with `obs=y`, which must give each row a law of its own."""
    names = [name for name, site in samples.items() if site["is_observed"] and site["value"] is y]
    if len(names) != 1:
        raise InputError(
            f"A NumPyro model needs one site with obs=y, and this one has {len(names)}. "
            "To observe a function of the labels, give that as y."
        )
    name = names[0]
    law = samples[name]["fn"]
    if law.shape() not in ((), (1,), y.shape):
        raise InputError(
            f"The site {name!r} must have the shape of y, {y.shape}, not {law.shape()}."
        )
    if bare(law).event_shape or log_likelihoods(law, y).shape != y.shape:
        raise InputError(
            f"The site {name!r} has one joint law for all rows, so no row can be predicted or left "
            "out."
        )
    return name


def _latent_values(samples: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the sites that are not observed, which must be continuous."""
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
    """Refuse a latent site whose shape follows the number of rows."""

    def latent_values(arguments: Any) -> dict[str, Any]:
        trace = _trace(function, arguments)
        return {name: site["value"] for name, site in trace.items() if name in sites.latent}

    try:
        fewer = jax.eval_shape(latent_values, one_row_less)
    except Exception:  # it is written for exactly these rows, which `predict` will say of others
        return
    X, _ = one_row_less
    for name, value in fewer.items():
        if len(X) in value.shape and value.shape != sites.latent[name]:
            raise InputError(
                f"The site {name!r} has a value for each row, so it cannot predict new rows. Sum "
                "it out."
            )
