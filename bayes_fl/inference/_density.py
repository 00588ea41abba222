"""The posterior of a `Model`, in coordinates from its Fisher information at a few draws.

The inputs are white, so the data give every input coordinate of the rows the same k x k curvature
H. The prior adds d I over its variance along that input, so the eigenvectors of H serve for all.
The biases, the readouts and the intercept, which are the *outer* unknowns, share a second matrix.
The hyperparameters have a third.

A readout that the data determine should stay put when the hyperparameters move, and one that they
do not should move with them. So each is measured from the mean, and in units of the standard
deviation, that it would have given the hyperparameters if its likelihood were Gaussian. The
rows' units follow the white share likewise. This is only a change of variables: the posterior stays
exact.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.density import Decoded, NetworkPosterior
from bayes_fl.inference._prior import (
    BIAS_SD,
    LOG_NOISE_MEAN,
    LOG_NOISE_SD,
    WHITE_LOGIT_MEAN,
    WHITE_LOGIT_SD,
    Prior,
    Unknowns,
    axis_variances,
    log_hyperprior,
    log_normal,
    symmetry_moves,
    white_share,
)
from bayes_fl.likelihood import Likelihood
from bayes_fl.mcmc import Whitening, inverse_roots
from bayes_fl.model import Layout, Perceptron
from bayes_fl.numerics import Array

# A unit's rank is its place in the power law that is the prior of the readouts (see `_prior.py`).
# A position is continuous, so it carries a rank as a unit normal about this multiple of it. No
# trajectory gets from one multiple to the next, and only `move` changes the rank.
_RANK_SPACING = 32.0
_RIDGE = 0.02  # of a matrix's diagonal: what was flat in a few draws may be stiff in later ones
# These two have an entry for each hyperparameter: the mean, log beta and the logit of the scatter.
_NARROWER = np.array([0, 0, -2.0])  # the scatter may fall so far, which stiffens the rest
_HYPER_PRECISIONS = np.diag([1.0, 4.0, 1.0])  # roughly those of their prior
_WHITER = 1.0  # the logit of the white share may rise so far, which makes it stiffer


class Coordinates(NamedTuple):
    """The arrays that a checkpoint keeps. A `from_` matrix is the inverse of its `to_` matrix.

    Attributes:
        origin: The draws' mean biases, readouts, intercept, hyperparameters, log noise and white
            logit.
        precisions: Those of the Gaussian that stands for each readout's likelihood.
        to_rows: Its columns are the eigenvectors of the rows' curvature, each with the length that
            suits a prior variance of 1/d.
        noise_scale: The step in each log noise variance.
        row_shares: That prior's share of the curvature along each of those eigenvectors.
        white_scale: The step in the logit of the white share.
    """

    origin: Array
    precisions: Array
    to_rows: Array
    from_rows: Array
    to_outer: Array
    from_outer: Array
    to_hyper: Array
    from_hyper: Array
    noise_scale: Array
    row_shares: Array
    white_scale: Array

    @property
    def centre(self) -> Unknowns:
        """The origin by name. It has no rows and no ranks."""
        shapes = (*self._outer_layout.shapes, (3,), self.noise_scale.shape, self.white_scale.shape)
        biases, readouts, intercept, hyper, log_noise, white = Layout(shapes).split(self.origin)
        return Unknowns(None, biases, readouts, None, hyper, intercept, log_noise, white)

    @property
    def _outer_layout(self) -> Layout:
        shape = self.precisions.shape
        return Layout((shape[:1], shape, shape[1:]))

    def outer_values(self, free: Unknowns) -> list[Array]:
        """Return the biases, the standardised readouts and the intercept at this position."""
        layout = self._outer_layout
        position = layout.join([free.biases, free.readouts, free.intercept])
        return layout.split(self.outer.values(position))

    def outer_position(self, biases: Array, standardised: Array, intercept: Array) -> list[Array]:
        """Return the three parts of the position whose `outer_values` these are."""
        layout = self._outer_layout
        return layout.split(self.outer.position(layout.join([biases, standardised, intercept])))

    def rows(self, variances: Array) -> Whitening:
        """Return what standardises the rows, if their prior has these `axis_variances`."""
        shares = self.row_shares[:, None]
        scales = (shares / variances[None] + (1 - shares)) ** -0.5
        return Whitening(left=self.to_rows, left_inverse=self.from_rows, scales=scales)

    @property
    def white_logit(self) -> Whitening:
        return Whitening(origin=self.centre.white_logit, units=self.white_scale)

    @property
    def outer(self) -> Whitening:
        """For the biases, the standardised readouts and the intercept, as one vector."""
        centre = self.centre
        parts = [centre.biases, jnp.zeros_like(centre.readouts), centre.intercept]
        origin = self._outer_layout.join(parts)
        return Whitening(origin=origin, left=self.to_outer, left_inverse=self.from_outer)

    @property
    def hyper(self) -> Whitening:
        return Whitening(origin=self.centre.hyper, left=self.to_hyper, left_inverse=self.from_hyper)

    def readouts(self, mean: Array, sd: Array) -> Whitening:
        """Return what standardises the readouts, if their prior has this mean and deviation."""
        prior_share = 1 / (1 + self.precisions * sd**2)
        origin = prior_share * (mean + self.precisions * sd**2 * self.centre.readouts)
        return Whitening(origin=origin, scales=sd * prior_share**0.5)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class HierarchicalPosterior(NetworkPosterior):
    """A record is the flat unknowns, the log likelihood, and the outputs at the `probes`.

    A position has the layout of the unknowns. One that is given is held in the coordinates' origin,
    and its own coordinates are idle unit normals.
    """

    prior: Prior = field(metadata={"static": True})
    readouts_given: bool = field(metadata={"static": True})
    noise_given: bool = field(metadata={"static": True})
    probes: Array  # (probe, input)
    input_variances: Array  # before they were made white
    coordinates: Coordinates

    @property
    def move_gradients(self) -> int:
        return int(not self.readouts_given)

    def decode(self, position: Array) -> Decoded:
        return self._decoded(position)[1]

    def record(self, position: Array) -> Array:
        drawn, point = self._decoded(position)
        log_likelihood = self.log_likelihood(point, self.fit(point))
        predictions = self.architecture.forward(point.weights, self.probes)
        return jnp.hstack([drawn.flat(), log_likelihood, predictions.ravel()])

    def move(self, key: Array, position: Array) -> Array:
        drawn, _ = self._decoded(position)
        moved = symmetry_moves(key, self.prior, drawn, self.input_variances)
        old = self.prior.unflatten(position)
        new = self.prior.unflatten(self.position(moved.flat()))
        about_the_ranks = old.ranks - _RANK_SPACING * drawn.ranks
        return new._replace(ranks=new.ranks + about_the_ranks, log_noise=old.log_noise).flat()

    def position(self, point: Array) -> Array:
        """Return the position of these flat unknowns."""
        at = self.coordinates
        drawn = self.prior.unflatten(point)
        standardised = jnp.zeros_like(drawn.readouts)
        if not self.readouts_given:
            law = self.prior.readout_law(drawn.hyper, drawn.ranks)
            standardised = at.readouts(*law).position(drawn.readouts)
        biases, readouts, intercept = at.outer_position(drawn.biases, standardised, drawn.intercept)
        variances = axis_variances(drawn.white_logit, self.input_variances)
        return Unknowns(
            rows=at.rows(variances).position(drawn.rows),
            biases=biases,
            readouts=readouts,
            ranks=_RANK_SPACING * drawn.ranks,
            hyper=at.hyper.position(drawn.hyper),
            intercept=intercept,
            log_noise=(drawn.log_noise - at.centre.log_noise) / at.noise_scale,
            white_logit=at.white_logit.position(drawn.white_logit),
        ).flat()

    def _decoded(self, position: Array) -> tuple[Unknowns, Decoded]:
        at = self.coordinates
        free = self.prior.unflatten(position)
        rows, white_logit, squares = self._decoded_rows(free)
        biases, standardised, intercept = at.outer_values(free)
        ranks = jnp.round(free.ranks / _RANK_SPACING)
        squares += jnp.sum((biases / BIAS_SD) ** 2)
        squares += jnp.sum((intercept / self.prior.intercept_sd) ** 2)
        squares += jnp.sum((free.ranks - _RANK_SPACING * ranks) ** 2)

        if self.readouts_given:
            hyper = at.centre.hyper
            readouts = at.centre.readouts
            log_prior = -(jnp.sum(standardised**2) + jnp.sum(free.hyper**2)) / 2
        else:
            hyper = at.hyper.values(free.hyper)
            mean, sd = self.prior.readout_law(hyper, ranks)
            whitening = at.readouts(mean, sd)
            readouts = whitening.values(standardised)
            of_readouts = log_normal(readouts, mean, sd) + jnp.log(whitening.scales)
            log_prior = log_hyperprior(hyper) + of_readouts.sum()

        if self.noise_given:
            shift = jnp.zeros_like(free.log_noise)
            squares += jnp.sum(free.log_noise**2)
        else:
            shift = at.noise_scale * free.log_noise
            squares += jnp.sum(((at.centre.log_noise + shift - LOG_NOISE_MEAN) / LOG_NOISE_SD) ** 2)
        log_noise = at.centre.log_noise + shift
        drawn = Unknowns(rows, biases, readouts, ranks, hyper, intercept, log_noise, white_logit)
        weights = self.prior.weights(drawn)
        return drawn, Decoded(weights, log_prior - squares / 2, noise_shift=shift)

    def _decoded_rows(self, free: Unknowns) -> tuple[Array, Array, Array]:
        """Return the rows, the white logit, and -2 times the log prior of their position."""
        white_logit = self.coordinates.white_logit.values(free.white_logit)
        variances = axis_variances(white_logit, self.input_variances)
        whitening = self.coordinates.rows(variances)
        rows = whitening.values(free.rows)
        squares = jnp.sum(rows.shape[1] * rows**2 / variances[None] - 1)
        squares += jnp.sum(jnp.log(variances[None] / whitening.scales**2))
        squares += jnp.sum(((white_logit - WHITE_LOGIT_MEAN) / WHITE_LOGIT_SD) ** 2)
        return rows, white_logit, squares


def fit_coordinates(
    prior: Prior,
    draws: Unknowns,
    X: np.ndarray,
    input_variances: np.ndarray,
    n: int,
    readouts_given: bool,
    likelihood: Likelihood,
) -> Coordinates:
    """Return the coordinates that suit a batch of draws. `X` is a sample of the n white inputs."""
    count, k, d = draws.rows.shape
    m = draws.intercept[0].size
    rng = np.random.default_rng(0)
    each = map(Unknowns._make, zip(*draws, strict=True))
    information = n * np.array([_outer_information(prior, one, X, likelihood, rng) for one in each])
    of_rows = information[:, :k, :k].mean(axis=0) + d * np.eye(k)  # as for the biases
    row_curvatures, row_vectors = _spectrum(of_rows)
    row_shares = np.minimum(d * (1 + _RIDGE) / row_curvatures, 1)
    of_white = WHITE_LOGIT_SD**-2 + max(
        _white_information(draws.white_logit + shift, input_variances, row_shares)
        for shift in (0, _WHITER)
    )
    precisions = np.diag(information.mean(axis=0))[k:-m].reshape(draws.readouts.shape[1:])

    _, sd = prior.readout_law(draws.hyper, draws.ranks)
    prior_share = 1 / (1 + precisions * sd**2)
    scales = np.ones(information.shape[:2])
    scales[:, k:-m] = 0 if readouts_given else (sd * np.sqrt(prior_share)).reshape(count, -1)
    of_readouts = np.ones(k) if readouts_given else prior_share.mean(axis=0).ravel()
    of_prior = np.hstack([np.full(k, BIAS_SD**-2), of_readouts, np.full(m, prior.intercept_sd**-2)])
    of_data = np.mean(information * scales[:, None] * scales[..., None], axis=0)
    of_outer = of_data + np.diag(of_prior)

    of_hyper = _HYPER_PRECISIONS + sum(
        _hyper_information(prior, draws.hyper + shift, draws.ranks, precisions)
        for shift in (0, _NARROWER)
    )
    centred = [draws.biases, draws.readouts, draws.intercept, draws.hyper, draws.log_noise]
    centred.append(draws.white_logit)
    return Coordinates(
        np.hstack([part.reshape(count, -1) for part in centred]).mean(axis=0),
        precisions,
        row_vectors / np.sqrt(row_curvatures),
        (row_vectors * np.sqrt(row_curvatures)).T,
        *_roots(of_outer),
        *_roots(of_hyper),
        noise_scale=np.full(prior.noise_shape, (n / 2 + LOG_NOISE_SD**-2) ** -0.5),
        row_shares=row_shares,
        white_scale=np.full(prior.white_shape, of_white**-0.5),
    )


def _outer_information(
    prior: Prior, drawn: Unknowns, X: np.ndarray, likelihood: Likelihood, rng: np.random.Generator
) -> np.ndarray:
    """Return one sample's Fisher information about the biases, the readouts and the intercept.

    Each row counts with one random combination of the outputs, whose covariance is their own
    information. That is right on average, and as cheap as if there were one output.
    """
    noise_vars = np.exp(drawn.log_noise)
    least_noise = noise_vars.min()
    outputs = Perceptron(prior.activation).forward(prior.weights(drawn), X)
    margins = (outputs / np.sqrt(noise_vars)).reshape(len(X), -1)
    signs = rng.choice([-1.0, 1.0], margins.shape)
    if prior.has_contrasts:
        chances = likelihood.mean(margins, 1.0)
        kicks = signs * np.sqrt(chances)
        combinations = (kicks - chances * kicks.sum(axis=1, keepdims=True)) @ prior.contrasts.T
        of_rows = np.ones(len(X))
    else:
        combinations = signs * np.sqrt(least_noise / noise_vars)
        # Only that of two classes depends on the margin, and they have one output.
        of_rows = likelihood.information(margins[:, 0], 0.0, 1.0)

    z = X @ drawn.rows.T + drawn.biases
    readouts = drawn.readouts.reshape(prior.width, -1)
    of_biases = combinations @ readouts.T * prior.activation.derivative(z)
    of_readouts = prior.activation(z)[..., None] * combinations[:, None]
    jacobian = np.column_stack([of_biases, of_readouts.reshape(len(X), -1), combinations])
    jacobian *= np.sqrt(of_rows)[:, None]
    return jacobian.T @ jacobian / len(X) / least_noise


def _hyper_information(
    prior: Prior, hyper: np.ndarray, ranks: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return that of observing each readout with Gaussian noise, by finite differences."""
    step = 1e-5
    nudged = hyper + step * np.vstack([np.zeros(3), np.eye(3)])[:, None]
    mean, sd = prior.readout_law(nudged, ranks)
    variance = sd**2 + 1 / np.maximum(precisions, 1e-30)
    scores = np.concatenate([mean / np.sqrt(variance[0]), np.log(variance) / np.sqrt(2)], axis=-1)
    slopes = (scores[1:] - scores[0]).reshape(3, -1) / step
    return slopes @ slopes.T / len(hyper)


def _white_information(
    white_logits: np.ndarray, input_variances: np.ndarray, row_shares: np.ndarray
) -> float:
    """Return the Fisher information about the white logit, while the rows' position stays put.

    If the data have the share r of an entry's curvature, its prior has r^2 / 2 about its log
    variance. The entry also moves, for which the likelihood adds r (1 - r) / 4.
    """
    if not white_logits.size:
        return 0.0
    logits = white_logits[:, None]  # (draw, unit, input)
    share = white_share(logits)
    variances = axis_variances(logits, input_variances)
    slopes = share * (1 - share) * (1 - input_variances) / variances  # of the log variances
    of_data = (1 - row_shares[:, None]) * variances
    r = of_data / (of_data + row_shares[:, None])
    return float(np.sum((r**2 / 2 + r * (1 - r) / 4) * slopes**2) / len(logits))


def _roots(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return inverse_roots(*_spectrum(curvature))


def _spectrum(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(curvature + _RIDGE * np.diag(np.diag(curvature)))
    # At a tiny noise, the rounding of the largest can make the smallest negative.
    return np.maximum(values, np.finfo(float).eps * values[-1]), vectors
