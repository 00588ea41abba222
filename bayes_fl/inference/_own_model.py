"""A user's NumPyro model on a user's data, by autodiff. The data go in as they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import init_to_median
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from bayes_fl.inference._data import Data, spaced
from bayes_fl.inference._sampled import MONITORS, PROBES, Arrays, Labels, Named, probe_rows, split_records
from bayes_fl.mcmc import Draws, Target
from bayes_fl.utils import InputError, unknown

Function = Callable[..., Any]
_ROUNDS, _KICKS = 8, 16  # of the search for each coordinate's scale


@dataclass(frozen=True, eq=False)  # so that each run compiles afresh, and sees what the function's globals now hold
class OwnLabels:
    function: Function
    observed: str
    latent: Sequence[str]

    def __call__(self, draw: dict[str, Any], X: Any) -> Any:
        fixed = handlers.substitute(handlers.seed(self.function, 0), {name: draw[name] for name in self.latent})
        with jax.numpy_rank_promotion("allow"):
            return handlers.trace(fixed).get_trace(X, None)[self.observed]["fn"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnTarget(Target):
    """A point is NumPyro's unconstrained values, flattened."""

    labels: OwnLabels = field(metadata={"static": True})
    unravel: Callable[[Array], dict[str, Array]] = field(metadata={"static": True})
    data: tuple[Array, Array]
    probes: Array  # their rows
    origin: Array
    scales: Array

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        def log_density(position: Array) -> Array:
            values = self.unravel(self.origin + self.scales * position)
            return -potential_energy(self.labels.function, self.data, {}, values)

        with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
            return jax.value_and_grad(log_density)(position)

    def record(self, position: Array) -> Array:
        point, (X, y) = self.origin + self.scales * position, self.data
        with jax.numpy_rank_promotion("allow"):
            law = self.labels(constrain_fn(self.labels.function, self.data, {}, self.unravel(point)), X)
            return jnp.hstack([point, law.log_prob(y).sum(), jnp.broadcast_to(law.mean, y.shape)[self.probes]])

    def position(self, point: Array) -> Array:
        return (point - self.origin) / self.scales


class SampledFunction:
    def __init__(self, function: Function, data: Data, dtype: str) -> None:
        self._function, self._dtype, self._probes = function, dtype, probe_rows(len(data.y))
        with self._numpyro():
            self._data = jax.device_put((np.asarray(data.X, dtype), np.asarray(data.y, dtype)))
            observed, self._shapes, self._derived = _sites(function, *self._data)
            self._own = OwnLabels(function, observed, list(self._shapes))
            self._initial = jax.jit(partial(_initial, self._own))
            self._reference, self._unravel = ravel_pytree(self._initial(self._data, 0, {}))
            places = self._unravel(jnp.arange(self._reference.size, dtype=dtype))
        self._scalars = {f"site {name}": int(place.item()) for name, place in places.items() if place.size == 1}
        self.watched: tuple[str, ...] = ("log_likelihood", *self._scalars)
        self.axes: dict[str, tuple[str, ...]] = {}
        self.labels: Labels = self._own
        self.work = float(len(data.y) * self._reference.size)
        self._evaluate = jax.jit(OwnTarget.evaluate)

    def settings(self) -> dict[str, Any]:
        """The function is known by its log density at one point."""
        with self._numpyro():
            target = self.target({"origin": np.asarray(self._reference), "scales": np.ones(self._reference.size)})
            value = float(self._evaluate(target, jnp.full_like(self._reference, 0.1))[0])
        name = getattr(self._function, "__name__", "function")
        return {"function": name, "observed": self._own.observed, "latent": list(self._shapes), "at": f"{value:.5g}"}

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """`start` is `random`, or a list of values by site, which the chains take in turn."""
        given = [{}] if start == "random" else [self._fitting(values) for values in start]
        with self._numpyro():
            seeds = rng.integers(2**31, size=chains).tolist()
            each = [self._initial(self._data, seed, given[chain % len(given)]) for chain, seed in enumerate(seeds)]
            points = np.array([ravel_pytree(values)[0] for values in each], float)
            for name in (name for values in each for name in values if not np.isfinite(values[name]).all()):
                raise InputError(f"The start of the site {name!r} is not inside its support.")
        if start == "random":
            return points, "random start: a network may hold fewer features than the data support"
        return points, f"given start: all chains began at the given {', '.join(given[0])}"

    def coordinates(self, points: np.ndarray) -> Arrays:
        """Scales at which a random step of unit size changes each coordinate's gradient by about 1."""
        points, rng = points.reshape(-1, points.shape[-1]), np.random.default_rng(0)
        points = np.resize(points[spaced(len(points), _KICKS)], (_KICKS, points.shape[1]))
        origin, scales = points.mean(axis=0), np.full(points.shape[1], 0.01)
        with self._numpyro(), jax.debug_nans(False), jax.debug_infs(False), np.errstate(all="ignore"):
            for _ in range(_ROUNDS):
                target, here = self.target({"origin": origin, "scales": scales}), (points - origin) / scales
                before, after = (
                    np.array([self._evaluate(target, position.astype(self._dtype))[1] for position in where], float)
                    for where in (here, here + rng.choice([-1, 1], here.shape))
                )
                change = np.nan_to_num(np.mean((after - before) ** 2, axis=0), nan=np.inf)
                scales = scales * np.clip(change**-0.25, 0.1, 10)
        return {"origin": origin, "scales": scales}

    def target(self, coordinates: Arrays) -> OwnTarget:
        origin, scales = (np.asarray(coordinates[name], self._dtype) for name in ("origin", "scales"))
        with self._numpyro():
            return OwnTarget(self._own, self._unravel, self._data, *jax.device_put((self._probes, origin, scales)))

    def watch(self, records: np.ndarray) -> Draws:
        """The scalar sites count as hyperparameters. Ranks do not change when a site is unconstrained."""
        points, log_likelihood, predictions = split_records(records)
        scalars = {name: points[..., index] for name, index in self._scalars.items()}
        return {"log_likelihood": log_likelihood, **scalars, "prediction": predictions}

    def name(self, points: np.ndarray) -> Named:
        def constrained(point: Array) -> dict[str, Array]:
            return constrain_fn(self._function, self._few(), {}, self._unravel(point), return_deterministic=True)

        with self._numpyro():
            return self._named(jax.jit(jax.vmap(jax.vmap(constrained)))(points.astype(self._dtype)))

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        def draw(key: Array) -> dict[str, Array]:
            trace = handlers.trace(handlers.seed(self._function, key)).get_trace(*self._few())
            return {name: trace[name]["value"][None] for name in (*self._shapes, *self._derived)}

        with self._numpyro():
            keys = jax.random.split(jax.random.key(rng.integers(2**31)), count)
            try:
                return self._named(jax.jit(jax.vmap(draw, out_axes=1))(keys))
            except NotImplementedError:  # an improper prior has no draws
                return Named({}, {})

    def _named(self, values: dict[str, Array]) -> Named:
        return Named({name: np.asarray(values[name], float) for name in (*self._shapes, *self._derived)}, {})

    def _few(self) -> tuple[Array, ...]:
        return tuple(part[:PROBES] for part in self._data)

    def _fitting(self, values: Mapping[str, Any]) -> Arrays:
        fitting = {name: np.asarray(values[name], self._dtype) for name in self._shapes if name in values}
        if not fitting:
            raise unknown("site to start from", next(iter(values), ""), self._shapes)
        for name, value in fitting.items():
            if value.shape != self._shapes[name]:
                raise InputError(f"The site {name!r} has shape {self._shapes[name]}, and its start {value.shape}.")
        return fitting

    @contextmanager
    def _numpyro(self) -> Iterator[None]:
        with jax.enable_x64(self._dtype == "float64"), jax.numpy_rank_promotion("allow"):
            yield


def _initial(labels: OwnLabels, data: tuple[Array, Array], seed: Array, given: Arrays) -> dict[str, Array]:
    """Unconstrained values: those given, and for each other site the median of a few draws from its prior."""
    model = handlers.substitute(handlers.seed(labels.function, jax.random.key(seed)), substitute_fn=init_to_median)
    trace = handlers.trace(handlers.substitute(model, given)).get_trace(*data)
    return unconstrain_fn(labels.function, data, {}, {name: trace[name]["value"] for name in labels.latent})


def _sites(function: Function, X: Array, y: Array) -> tuple[str, dict[str, tuple[int, ...]], list[str]]:
    """The site that observes y, the latent sites' shapes, and the deterministic sites that are not one a row."""
    traces: list[dict[str, Any]] = []

    def run(X: Array, y: Array) -> None:
        model = handlers.substitute(handlers.seed(function, 0), substitute_fn=init_to_median)
        trace = handlers.trace(model).get_trace(X, y)
        observed = [name for name, site in trace.items() if site.get("is_observed") and site["value"] is y]
        if len(observed) != 1:
            raise InputError(f"A NumPyro model needs one site with obs=y, and this one has {len(observed)}.")
        if (law := trace[observed[0]]["fn"]).shape() != y.shape:
            raise InputError(f"The site {observed[0]!r} must have the shape of y, {y.shape}, not {law.shape()}.")
        _ = law.mean, law.sample(jax.random.key(0))
        traces.append({"observed": observed[0], "sites": trace})

    try:
        for rows in (len(y), len(y) - 1):
            jax.eval_shape(run, *(jax.ShapeDtypeStruct((rows, *part.shape[1:]), part.dtype) for part in (X, y)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "A NumPyro model must run under jax.jit as model(X, y) for any number of rows, with a law for y that has a "
            f"mean and can be sampled. This one raised {type(error).__name__}: {error}"
        ) from error
    sites, fewer = (trace["sites"] for trace in traces)
    steady = [
        name for name in sites if name in fewer and np.shape(sites[name]["value"]) == np.shape(fewer[name]["value"])
    ]
    latent = {name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
    if not latent:
        raise InputError("The NumPyro model has no latent site, so there is nothing to infer.")
    for name, site in latent.items():
        if site["fn"].support.is_discrete:
            raise InputError(f"The site {name!r} is discrete, and these samplers need gradients. Sum it out.")
        if name in MONITORS:
            raise InputError(f"The result needs the name {name!r} for a quantity of its own. Rename that site.")
        if name not in steady:
            raise InputError(f"The site {name!r} has a value for each row, so it cannot predict new rows. Sum it out.")
    shapes = {name: tuple(np.shape(site["value"])) for name, site in latent.items()}
    return traces[0]["observed"], shapes, [name for name in steady if sites[name]["type"] == "deterministic"]
