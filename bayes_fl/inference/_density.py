"""The log posterior of a `Model`. The data enter through the fused gradient, and the rest through autodiff."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.inference._coordinates import Coordinates
from bayes_fl.inference._moves import symmetry_moves
from bayes_fl.inference._prior import (
    BIAS_SD,
    LOG_NOISE_MEAN,
    LOG_NOISE_SD,
    Prior,
    Unknowns,
    log_hyperprior,
    log_normal,
    unflatten,
)
from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.mcmc import Target
from bayes_fl.model import Gradient, fused_gradient, hidden_layer
from bayes_fl.numerics import Blocks, matmul

# A position is continuous, so it carries a rank as a unit normal about this multiple of it. No trajectory gets from
# one multiple to the next, and only `move` changes the rank.
_RANK_SPACING = 32.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NetworkTarget(Target):
    """A record is the flat unknowns, the log likelihood, and the network's outputs at the `probes`.

    A position has the layout of the unknowns. Where one of them is given, its coordinates are idle unit normals.
    """

    prior: Prior = field(metadata={"static": True})
    readouts_given: bool = field(metadata={"static": True})
    noise_given: bool = field(metadata={"static": True})
    data: Blocks  # its last input is 1, for the biases
    probes: Array  # (input, probe), likewise
    coordinates: Coordinates  # the origin holds whatever is given
    likelihood: Likelihood = field(default=GAUSSIAN, metadata={"static": True})

    @property
    def move_gradients(self) -> int:
        return int(not self.readouts_given)

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        (drawn, noise_shift, log_prior), pull_back = jax.vjp(self._decode, position)
        fit, n, noise_var = self._fit(drawn), self.data.n, jnp.exp(drawn.log_noise)
        cotangent = jax.tree.map(jnp.zeros_like, drawn)._replace(
            rows=fit.rows[:, :-1],
            biases=fit.rows[:, -1],
            readouts=fit.readouts,
            intercept=fit.intercept,
        )
        cotangent = jax.tree.map(lambda part: part / noise_var, cotangent)
        # The spread is summed less the noise variance, which cancels the -n/2 in the slope along its logarithm.
        (gradient,) = pull_back((cotangent, fit.spread / noise_var / 2, jnp.ones_like(log_prior)))
        return log_prior - (fit.squares / noise_var + n * noise_shift) / 2, gradient

    def record(self, position: Array) -> Array:
        drawn = self._decode(position)[0]
        noise_var = jnp.exp(drawn.log_noise)
        misfit = self._fit(drawn).squares / noise_var
        log_likelihood = self.data.n * (self.likelihood.log_constant(noise_var) - 0.5) - misfit / 2
        hidden = hidden_layer(
            self.prior.activation, jnp.column_stack([drawn.rows, drawn.biases]), self.probes
        )[0]
        return jnp.concatenate(
            [drawn.flat(), log_likelihood[None], matmul(drawn.readouts, hidden) + drawn.intercept]
        )

    def move(self, key: Array, position: Array) -> Array:
        drawn, old = self._decode(position)[0], unflatten(position, self.prior.width)
        new = unflatten(
            self.position(symmetry_moves(key, self.prior, drawn).flat()), self.prior.width
        )
        new = new._replace(
            ranks=new.ranks + old.ranks - _RANK_SPACING * drawn.ranks, log_noise=old.log_noise
        )
        return new.flat()

    def position(self, flat: Array) -> Array:
        """Of the flat unknowns."""
        drawn, at, k = unflatten(flat, self.prior.width), self.coordinates, self.prior.width
        biases, _, intercept, hyper, log_noise = at.origins()
        centre, scale = at.readout_frame(*self.prior.readout_law(drawn.hyper, drawn.ranks))
        readouts = (
            jnp.zeros_like(centre) if self.readouts_given else (drawn.readouts - centre) / scale
        )
        outer = matmul(
            at.from_outer,
            jnp.hstack([drawn.biases - biases, readouts, drawn.intercept - intercept]),
        )
        return Unknowns(
            matmul(at.from_rows, drawn.rows),
            outer[:k],
            outer[k:-1],
            _RANK_SPACING * drawn.ranks,
            matmul(at.from_hyper, drawn.hyper - hyper),
            outer[-1],
            (drawn.log_noise - log_noise) / at.noise_scale,
        ).flat()

    def _decode(self, position: Array) -> tuple[Unknowns, Array, Array]:
        """The unknowns, the log noise less its origin, and the position's log prior less a constant."""
        given, at, k = unflatten(position, self.prior.width), self.coordinates, self.prior.width
        biases, readouts, intercept, hyper, log_noise = at.origins()
        outer = matmul(at.to_outer, jnp.hstack([given.biases, given.readouts, given.intercept]))
        rows, biases, intercept = (
            matmul(at.to_rows, given.rows),
            biases + outer[:k],
            intercept + outer[-1],
        )
        ranks = jnp.round(given.ranks / _RANK_SPACING)
        squares = jnp.sum(rows.shape[1] * rows**2 - 1) + jnp.sum((biases / BIAS_SD) ** 2)
        squares += (intercept / self.prior.intercept_sd) ** 2 + jnp.sum(
            (given.ranks - _RANK_SPACING * ranks) ** 2
        )
        if self.readouts_given:
            log_prior = -(jnp.sum(outer[k:-1] ** 2) + jnp.sum(given.hyper**2)) / 2
        else:
            hyper = hyper + matmul(at.to_hyper, given.hyper)
            mean, sd = self.prior.readout_law(hyper, ranks)
            centre, scale = at.readout_frame(mean, sd)
            readouts = centre + scale * outer[k:-1]
            log_prior = log_hyperprior(hyper) + jnp.sum(
                log_normal(readouts, mean, sd) + jnp.log(scale)
            )
        if self.noise_given:
            shift, squares = jnp.zeros_like(log_noise), squares + given.log_noise**2
        else:
            shift = at.noise_scale * given.log_noise
            squares += ((log_noise + shift - LOG_NOISE_MEAN) / LOG_NOISE_SD) ** 2
        drawn = Unknowns(rows, biases, readouts, ranks, hyper, intercept, log_noise + shift)
        return drawn, shift, log_prior - squares / 2

    def _fit(self, drawn: Unknowns) -> Gradient:
        rows, noise_var = jnp.column_stack([drawn.rows, drawn.biases]), jnp.exp(drawn.log_noise)
        activation, loss = self.prior.activation, self.likelihood.loss(noise_var)
        return fused_gradient(
            activation, rows, drawn.readouts, self.data, drawn.intercept, noise_var, loss=loss
        )
