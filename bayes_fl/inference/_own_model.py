"""A user's NumPyro model on a user's data, by autodiff. The function always gets all the rows, as they are."""

import math
from collections.abc import Callable, Iterator, Mapping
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

from bayes_fl.inference._columns import listed
from bayes_fl.inference._curvature import Height, climb, fit_mixing, fit_scales
from bayes_fl.inference._data import Data
from bayes_fl.inference._function import (
    Form,
    Function,
    OwnFunction,
    Sites,
    examine,
    numpyro_settings,
)
from bayes_fl.inference._laws import fresh_labels, log_likelihoods, watched_predictions
from bayes_fl.inference._options import Options
from bayes_fl.inference._own_predictions import over_draws
from bayes_fl.inference._sampled import MONITORS, Arrays, Named, probe_rows, split_records
from bayes_fl.inference._scaling import beyond_float32
from bayes_fl.mcmc import Draws, Target
from bayes_fl.numerics import matmul
from bayes_fl.utils import InputError, unknown
from bayes_fl.verdict import Finding

_MAX_DERIVED = 10**7  # numbers in the draws of one deterministic site
_TRIES, _RADIUS = 100, 2.0  # of a random start; they are NumPyro's
_AXES = ("chain", "draw", "probe")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Joint:
    """The model with its data. A point is NumPyro's unconstrained values, flattened."""

    own: OwnFunction = field(metadata={"static": True})
    unravel: Callable[[Array], dict[str, Array]] = field(metadata={"static": True})
    arguments: Any

    def log_density(self, point: Array) -> Array:
        return -potential_energy(self.own.function, tuple(self.arguments), {}, self.unravel(point))

    def sites(self, point: Array) -> dict[str, Array]:
        """The latent and the deterministic ones."""
        values = self.unravel(point)
        return constrain_fn(
            self.own.function, tuple(self.arguments), {}, values, return_deterministic=True
        )

    def fit(self, point: Array) -> tuple[Array, Array]:
        """The log likelihood, and the prediction at each row."""
        _, y = self.arguments
        law = self.own.law(self.sites(point), self.arguments)
        return log_likelihoods(law, y).sum(), watched_predictions(law, y)


@jax.jit
def _height(joint: Joint, point: Array) -> tuple[Array, Array, Array]:
    return *jax.value_and_grad(joint.log_density)(point), joint.fit(point)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnTarget(Target):
    joint: Joint
    probes: Array  # their rows
    origin: Array
    scales: Array
    mixing: Array | None = None
    unmixing: Array | None = None

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        with numpyro_settings(self.joint.own.dtype):
            return jax.value_and_grad(
                lambda position: self.joint.log_density(self._point(position))
            )(position)

    def record(self, position: Array) -> Array:
        with numpyro_settings(self.joint.own.dtype):
            point = self._point(position)
            log_likelihood, predictions = self.joint.fit(point)
            return jnp.hstack([point, log_likelihood, predictions[self.probes]])

    def position(self, point: Array) -> Array:
        scaled = (point - self.origin) / self.scales
        return scaled if self.unmixing is None else matmul(self.unmixing, scaled)

    def _point(self, position: Array) -> Array:
        mixed = position if self.mixing is None else matmul(self.mixing, position)
        return self.origin + self.scales * mixed


class SampledFunction:
    def __init__(self, function: Function, data: Data, options: Options) -> None:
        self._dtype = options.dtype
        self.y = data.y
        self.probes = probe_rows(len(data.y), options.probes)
        with numpyro_settings(self._dtype):
            own, self._sites = examine(function, data, self._dtype)
            arguments = jax.device_put(own.arguments(data.X, data.y))
            self._initial = partial(jax.jit(partial(_initial, own)), arguments)
            self._reference, unravel = ravel_pytree(self._initial(0, {}))
            places = unravel(jnp.arange(self._reference.size, dtype=self._dtype))
        if options.sampler == "mclmc" and self._reference.size < 2:
            raise InputError(
                "The sampler mclmc needs at least two unknowns, and this model has one. Use hmc or nuts."
            )
        self._joint = Joint(own, unravel, arguments)
        self._derived = _storable(self._sites, options.chains * options.max_draws)
        self._scalars = {
            f"site {name}": int(place.item()) for name, place in places.items() if place.size == 1
        }
        self.watched: tuple[str, ...] = ("log_likelihood", *self._scalars)
        self.unwatched = tuple(name for name, place in places.items() if place.size > 1)
        self.axes: dict[str, tuple[str, ...]] = {}
        self.labels: Any = own
        self.has_discrete_labels = self._sites.is_discrete and not np.any(data.y % 1)
        self.work = float(len(data.y) * self._reference.size)
        self.doubts = tuple(self._doubts(data))

    def settings(self) -> dict[str, Any]:
        """The function is known by its log density at one point."""
        own = self._joint.own
        value = self._height(np.asarray(self._reference) + 0.1).log_density
        name = getattr(own.function, "__name__", "function")
        settings = {
            "function": name,
            "observed": own.observed,
            "latent": list(own.latent),
            "at": f"{value:.5g}",
        }
        return settings if own.form == Form() else settings | {"form": own.form._asdict()}

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """`start` is `random`, or a list of values by site, which the chains take in turn."""
        if start == "random":
            with np.errstate(all="ignore"):
                points = [climb(self._height, self._random_point(rng), rng) for _ in range(chains)]
            return np.array(
                points
            ), "random start: a network may hold fewer features than the data support"
        given = [self._fitting(values) for values in start]
        points = [self._given_point(given[chain % len(given)], rng) for chain in range(chains)]
        return np.array(points), f"given start: all chains began at the given {', '.join(given[0])}"

    def coordinates(self, points: np.ndarray) -> Arrays:
        points, rng = points.reshape(-1, points.shape[-1]), np.random.default_rng(0)
        with np.errstate(all="ignore"):
            scales = fit_scales(self._height, points, rng)
            mixing = fit_mixing(self._height, points, scales, rng)
        coordinates = {"origin": points.mean(axis=0), "scales": scales}
        return (
            coordinates
            if mixing is None
            else coordinates | {"mixing": mixing, "unmixing": np.linalg.inv(mixing)}
        )

    def target(self, coordinates: Arrays) -> OwnTarget:
        arrays = {name: np.asarray(values, self._dtype) for name, values in coordinates.items()}
        with numpyro_settings(self._dtype):
            return OwnTarget(self._joint, jax.device_put(self.probes), **jax.device_put(arrays))

    def watch(self, records: np.ndarray) -> Draws:
        """The scalar sites count as hyperparameters. Ranks do not change when a site is unconstrained."""
        points, log_likelihood, predictions = split_records(records, len(self.probes))
        scalars = {name: points[..., index] for name, index in self._scalars.items()}
        return {"log_likelihood": log_likelihood, **scalars, "prediction": predictions}

    def name(self, points: np.ndarray) -> Named:
        flat = points.reshape(-1, points.shape[-1]).astype(self._dtype)
        return self._named(Joint.sites, flat, points.shape[:2])

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        def draw(joint: Joint, seed: Array) -> dict[str, Array]:
            trace = handlers.trace(
                handlers.seed(joint.own.function, jax.random.key(seed))
            ).get_trace(*joint.arguments)
            return {name: site["value"] for name, site in trace.items()}

        try:
            return self._named(draw, rng.integers(2**31, size=count), (1, count))
        except NotImplementedError:  # an improper prior has no draws
            return Named({}, {})

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield over_draws(_fit_and_label, self._joint.own, draws, self._joint.arguments, rows)

    def _named(
        self, sites: Callable[[Joint, Array], dict[str, Array]], each: np.ndarray, shape: tuple
    ) -> Named:
        names = [*self._sites.latent, *self._derived]

        def kept(joint: Joint, one: Array) -> list[Array]:
            values = sites(joint, one)
            return [values[name] for name in names]

        with numpyro_settings(self._dtype):
            found = jax.jit(lambda joint, each: jax.lax.map(partial(kept, joint), each))(
                self._joint, each
            )
        draws = [np.asarray(values, float).reshape(*shape, *values.shape[1:]) for values in found]
        return Named(dict(zip(names, draws, strict=True)), {})

    def _height(self, point: np.ndarray) -> Height:
        with numpyro_settings(self._dtype):
            value, gradient, log_likelihood = _height(self._joint, point.astype(self._dtype))
        return Height(float(value), np.asarray(gradient, float), float(log_likelihood))

    def _random_point(self, rng: np.random.Generator) -> np.ndarray:
        """The likelier of a point from the prior, which may be vague, and one near 0, where NumPyro starts."""
        from_prior = self._flat(self._median_values({}, rng))
        for _ in range(_TRIES):
            points = [from_prior, rng.uniform(-_RADIUS, _RADIUS, from_prior.size)]
            if usable := [point for point in points if self._height(point).is_finite]:
                return max(usable, key=lambda point: self._height(point).log_density)
        raise InputError(
            f"The model's log density or its gradient is not finite at any of {_TRIES} starts. Is every label inside "
            f"the support of the site {self._sites.observed!r}? If so, give values by site as the start."
        )

    def _given_point(self, given: Arrays, rng: np.random.Generator) -> np.ndarray:
        values = self._median_values(given, rng)
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise InputError(f"The start of the site {name!r} is not inside its support.")
        point = self._flat(values)
        if not self._height(point).is_finite:
            raise InputError(
                "The model's log density or its gradient is not finite at the given start."
            )
        return point

    def _median_values(self, given: Arrays, rng: np.random.Generator) -> dict[str, Array]:
        with numpyro_settings(self._dtype):
            return self._initial(int(rng.integers(2**31)), given)

    def _flat(self, values: dict[str, Array]) -> np.ndarray:
        with numpyro_settings(self._dtype):
            return np.asarray(ravel_pytree(values)[0], float)

    def _fitting(self, values: Mapping[str, Any]) -> Arrays:
        shapes = self._sites.latent
        fitting = {name: np.asarray(values[name], self._dtype) for name in shapes if name in values}
        if not fitting:
            raise unknown("site to start from", next(iter(values), ""), shapes)
        for name, value in fitting.items():
            if value.shape != shapes[name]:
                raise InputError(
                    f"The site {name!r} has shape {shapes[name]}, and its start {value.shape}."
                )
        return fitting

    def _doubts(self, data: Data) -> Iterator[Finding]:
        if self._dtype == "float32" and (blurred := beyond_float32(data)):
            yield Finding(
                "rounding", f"float32 may blur what varies in {listed(blurred)}: use dtype float64"
            )
        if left_out := [
            repr(name) for name in self._sites.deterministic if name not in self._derived
        ]:
            yield Finding(
                "incomplete",
                f"the deterministic site {listed(left_out)} is left out of the draws, since it is too large, is "
                "no array, or has a name that the result needs",
            )
        if self._sites.weighted:
            yield Finding(
                "loo_terms",
                f"elpd_loo counts only the site {self._sites.observed!r}, and not the model's weights or other terms "
                "for each row",
            )


def _fit_and_label(law: Any, arguments: Any, key: Array) -> Array:
    _, y = arguments
    return jnp.stack([log_likelihoods(law, y), fresh_labels(law, key, y.shape)])


def _initial(own: OwnFunction, arguments: Any, seed: Array, given: Arrays) -> dict[str, Array]:
    """Unconstrained values: those given, and for each other site the median of a few draws from its prior."""
    model = handlers.substitute(
        handlers.seed(own.function, jax.random.key(seed)), substitute_fn=init_to_median
    )
    trace = handlers.trace(handlers.substitute(model, given)).get_trace(*arguments)
    return unconstrain_fn(
        own.function, tuple(arguments), {}, {name: trace[name]["value"] for name in own.latent}
    )


def _storable(sites: Sites, draws: int) -> list[str]:
    """The deterministic sites that the result can hold. A latent one that it cannot hold is refused."""
    latent = sites.latent
    deterministic = {
        name: shape for name, shape in sites.deterministic.items() if shape is not None
    }
    own_axes = [
        f"{name}_dim_{axis}"
        for name, shape in (latent | deterministic).items()
        for axis in range(len(shape))
    ]
    taken = {*MONITORS, *_AXES, *own_axes, "", ".", ".."}
    for name in latent:
        if name in taken or not isinstance(name, str):
            raise InputError(
                f"The result cannot hold a site named {name!r}, a name that it needs. Rename that site."
            )
    small = [
        name for name, shape in deterministic.items() if draws * math.prod(shape) <= _MAX_DERIVED
    ]
    return [name for name in small if name not in taken and isinstance(name, str)]
