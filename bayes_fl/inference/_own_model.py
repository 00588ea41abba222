"""A user's NumPyro function as a `Sampled`: how its chains start, and what is kept of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers

from bayes_fl.inference._curvature import Height, climb, fit_mixing, fit_scales
from bayes_fl.inference._model import InferOptions
from bayes_fl.inference._sampled import MONITORS, Arrays, Named, split_records
from bayes_fl.inference._scaling import beyond_float32
from bayes_fl.inference.numpyro import (
    Form,
    Function,
    Joint,
    OwnTarget,
    Sites,
    examine,
    fit_and_label,
    numpyro_settings,
    over_draws,
)
from bayes_fl.inference.tables import Data, probe_rows
from bayes_fl.mcmc import Draws, Whitening
from bayes_fl.utils import InputError, listed, unknown
from bayes_fl.verdict import Finding

_MAX_DERIVED = 10**7  # numbers in the draws of one deterministic site
_TRIES = 100  # of a random start, as in NumPyro
_RADIUS = 2.0  # of NumPyro's random start, in the unconstrained values
_AXES = ("chain", "draw", "probe")


class SampledFunction:
    """A function with its data. `Sampled` describes the public attributes and methods."""

    def __init__(self, function: Function, data: Data, options: InferOptions) -> None:
        self._dtype = options.dtype
        with numpyro_settings(self._dtype):
            own, self._sites = examine(function, data, self._dtype)
            arguments = jax.device_put(own.arguments(data.X, data.y))
            self._initial_values = partial(jax.jit(own.initial_values), arguments)
            self._reference, unravel = ravel_pytree(self._initial_values(0, {}))
            places = unravel(jnp.arange(self._reference.size, dtype=self._dtype))
        if options.sampler == "mclmc" and self._reference.size < 2:
            raise InputError(
                "The sampler mclmc needs at least two unknowns, and this model has one. Use hmc "
                "or nuts."
            )
        self._joint = Joint(own, unravel, arguments)
        self._derived = _storable(self._sites, options.chains * options.max_draws)
        self._scalars = {
            f"site {name}": int(place.item()) for name, place in places.items() if place.size == 1
        }

        self.labels: Any = own
        self.y = data.y
        self.has_discrete_labels = self._sites.is_discrete and not np.any(data.y % 1)
        self.probes = probe_rows(len(data.y), options.probes)
        self.outputs: tuple[int, ...] = ()
        self.watched: tuple[str, ...] = ("log_likelihood", *self._scalars)
        self.unwatched = tuple(name for name, place in places.items() if place.size > 1)
        self.doubts = tuple(self._doubts(data))
        self.axes: dict[str, tuple[str, ...]] = {}
        self.work = float(len(data.y) * self._reference.size)

    def settings(self) -> dict[str, Any]:
        """Return what tells the function from another, which includes its density at one point."""
        own = self._joint.own
        log_density = self._height(np.asarray(self._reference) + 0.1).log_density
        settings = {
            "function": getattr(own.function, "__name__", "function"),
            "observed": own.observed,
            "latent": list(own.latent),
            "at": f"{log_density:.5g}",
        }
        return settings if own.form == Form() else settings | {"form": own.form._asdict()}

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """Return a point for each chain, and a label.

        `start` is `random`, or a list of values by site, which the chains take in turn.
        """
        if start == "random":
            with np.errstate(all="ignore"):
                points = [climb(self._height, self._random_point(rng), rng) for _ in range(chains)]
            label = "random start: a network may hold fewer features than the data support"
        else:
            given = [self._checked_start(values) for values in start]
            points = [self._given_point(given[chain % len(given)], rng) for chain in range(chains)]
            label = f"given start: all chains began at the given {', '.join(given[0])}"
        return np.array(points), label

    def coordinates(self, points: np.ndarray) -> Arrays:
        """Return the parts of a `Whitening` that suit the curvature at these points."""
        points = points.reshape(-1, points.shape[-1])
        rng = np.random.default_rng(0)
        with np.errstate(all="ignore"):
            scales = fit_scales(self._height, points, rng)
            mixing = fit_mixing(self._height, points, scales, rng)
        coordinates = {"origin": points.mean(axis=0), "scales": scales}
        if mixing is not None:
            coordinates |= {"mixing": mixing, "unmixing": np.linalg.inv(mixing)}
        return coordinates

    def target(self, coordinates: Arrays) -> OwnTarget:
        arrays = {name: np.asarray(values, self._dtype) for name, values in coordinates.items()}
        whitening = Whitening(
            origin=arrays["origin"],
            units=arrays["scales"],
            left=arrays.get("mixing"),
            left_inverse=arrays.get("unmixing"),
        )
        with numpyro_settings(self._dtype):
            return OwnTarget(self._joint, *jax.device_put((self.probes, whitening)))

    def watch(self, records: np.ndarray) -> Draws:
        """Return what the verdict watches. Scalar sites stay unconstrained, which keeps ranks."""
        points, log_likelihood, predictions = split_records(records, self)
        scalars = {name: points[..., index] for name, index in self._scalars.items()}
        return {"log_likelihood": log_likelihood, **scalars, "prediction": predictions}

    def name(self, points: np.ndarray) -> Named:
        flat = points.reshape(-1, points.shape[-1]).astype(self._dtype)
        return self._named(Joint.sites, flat, points.shape[:2])

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        def draw(joint: Joint, seed: Array) -> dict[str, Array]:
            seeded = handlers.seed(joint.own.function, jax.random.key(seed))
            trace = handlers.trace(seeded).get_trace(*joint.arguments)
            return {name: site["value"] for name, site in trace.items()}

        try:
            return self._named(draw, rng.integers(2**31, size=count), (1, count))
        except NotImplementedError:  # an improper prior has no draws
            return Named({}, {})

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield over_draws(fit_and_label, self._joint.own, draws, self._joint.arguments, rows)

    def _named(
        self, sites: Callable[[Joint, Array], dict[str, Array]], items: np.ndarray, shape: tuple
    ) -> Named:
        """Return the storable sites of `sites(joint, item)` for all items, in this shape."""
        names = [*self._sites.latent, *self._derived]

        def kept(joint: Joint, item: Array) -> list[Array]:
            values = sites(joint, item)
            return [values[name] for name in names]

        @jax.jit
        def kept_for_each(joint: Joint, items: Array) -> list[Array]:
            return jax.lax.map(partial(kept, joint), items)

        with numpyro_settings(self._dtype):
            found = kept_for_each(self._joint, items)
        draws = [np.asarray(values, float).reshape(*shape, *values.shape[1:]) for values in found]
        return Named(shown=dict(zip(names, draws, strict=True)), predictor={})

    def _height(self, point: np.ndarray) -> Height:
        with numpyro_settings(self._dtype):
            log_density, gradient, log_likelihood = self._joint.height(point.astype(self._dtype))
        return Height(float(log_density), np.asarray(gradient, float), float(log_likelihood))

    def _random_point(self, rng: np.random.Generator) -> np.ndarray:
        """Return the likelier of a point from the prior, which may be vague, and one near 0."""
        _, from_prior = self._from_prior({}, rng)
        for _ in range(_TRIES):
            points = [from_prior, rng.uniform(-_RADIUS, _RADIUS, from_prior.size)]
            usable = [point for point in points if self._height(point).is_finite]
            if usable:
                return max(usable, key=lambda point: self._height(point).log_density)
        raise InputError(
            f"The model's log density or its gradient is not finite at any of {_TRIES} starts. Is "
            f"every label inside the support of the site {self._sites.observed!r}? If so, give "
            "values by site as the start."
        )

    def _given_point(self, given: Arrays, rng: np.random.Generator) -> np.ndarray:
        """Return a point with the given values, at which the density must be finite."""
        values, point = self._from_prior(given, rng)
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise InputError(f"The start of the site {name!r} is not inside its support.")
        if not self._height(point).is_finite:
            raise InputError(
                "The model's log density or its gradient is not finite at the given start."
            )
        return point

    def _from_prior(self, given: Arrays, rng: np.random.Generator) -> tuple[Arrays, np.ndarray]:
        """Return the given values with the other sites from their priors, by site and flat."""
        with numpyro_settings(self._dtype):
            values = self._initial_values(int(rng.integers(2**31)), given)
            point, _ = ravel_pytree(values)
        return values, np.asarray(point, float)

    def _checked_start(self, values: Mapping[str, Any]) -> Arrays:
        """Return those of the values that belong to a latent site, whose shape they must have."""
        shapes = self._sites.latent
        given = {name: np.asarray(values[name], self._dtype) for name in shapes if name in values}
        if not given:
            raise unknown("site to start from", next(iter(values), ""), shapes)
        for name, value in given.items():
            if value.shape != shapes[name]:
                raise InputError(
                    f"The site {name!r} has shape {shapes[name]}, and its start {value.shape}."
                )
        return given

    def _doubts(self, data: Data) -> Iterator[Finding]:
        """Yield the doubts that are known before any draw."""
        blurred = beyond_float32(data) if self._dtype == "float32" else []
        if blurred:
            yield Finding(
                "rounding", f"float32 may blur what varies in {listed(blurred)}: use dtype float64"
            )
        left_out = [repr(name) for name in self._sites.deterministic if name not in self._derived]
        if left_out:
            yield Finding(
                "incomplete",
                f"the deterministic site {listed(left_out)} is left out of the draws, since it is "
                "too large, is no array, or has a name that the result needs",
            )
        if self._sites.weighted:
            yield Finding(
                "loo_terms",
                f"elpd_loo counts only the site {self._sites.observed!r}, and not the model's "
                "weights or other terms for each row",
            )


def _storable(sites: Sites, draws: int) -> list[str]:
    """Return the deterministic sites that a result can hold. It must hold every latent one."""
    arrays = {name: shape for name, shape in sites.deterministic.items() if shape is not None}
    taken = {*MONITORS, *_AXES, "", ".", ".."}
    for name, shape in (sites.latent | arrays).items():
        taken |= {f"{name}_dim_{axis}" for axis in range(len(shape))}

    def is_free(name: Any) -> bool:
        return isinstance(name, str) and name not in taken

    for name in sites.latent:
        if not is_free(name):
            raise InputError(
                f"The result cannot hold a site named {name!r}, a name that it needs. Rename that "
                "site."
            )
    small = [name for name, shape in arrays.items() if draws * math.prod(shape) <= _MAX_DERIVED]
    return [name for name in small if is_free(name)]
