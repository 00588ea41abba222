"""The few numbers that are kept of a draw, and the checks on them. They need the teacher.

With r_a = f_a - f_teacher for the draw of chain a:

- `error` is E r_a r_b over pairs of chains. Independent chains make its mean the error of the exact
  posterior mean.
- `half_gibbs_error` is E r_a^2 / 2, which is the same on average over teachers.
- `spread` is E (f_a - f_b)^2 / 2, which estimates it without the teacher.

`error` and `spread` belong to all chains at once, so their chain axis has the length 1. The
perceptron also has the overlaps of its features.
"""

from collections.abc import Iterator

import numpy as np

from bayes_fl.mcmc import (
    SIGNIFICANT,
    Draws,
    Observables,
    pooled_worth,
    rank_rhat,
    standard_error,
    trend,
)
from bayes_fl.model import AnyNetwork, KnownModel, KnownPerceptron, strengths
from bayes_fl.posterior._options import BOTH, FOLLOWING, teachers_chains
from bayes_fl.posterior._products import products_for
from bayes_fl.posterior._weighing import Weighing, error_series
from bayes_fl.teacher import FOUND_IN_DRAW, layer_cosines, layer_overlaps, match
from bayes_fl.verdict import Finding

ERRORS = ("error", "half_gibbs_error")
NOTABLE_RHAT = 1.1  # of any one of many overlaps
# Between the mean overlaps of two half chains: several times what a feature moves within a state.
_FLIP = 0.15
_MANY = 10  # features


def observables_for(
    model: KnownModel,
    teacher: AnyNetwork,
    weighing: Weighing | None = None,
    start: str = "",
    matched: bool = True,
) -> Observables:
    """Return what chains from this `start` record, and how long chains are judged.

    The two errors estimate one number only if the model is `matched` to the teacher. It is the
    Gibbs error's R-hat that compares the chains.
    """
    has_features = isinstance(model, KnownPerceptron)
    readouts = strengths(teacher.weights.readouts) if has_features else np.empty(0)
    decided = ~weighing.in_doubt if weighing else np.ones(len(readouts), bool)
    dimension = teacher.inputs.effective_dimension(teacher.input_shape[-1])
    noise_as_error = model.noise_as_error
    products = products_for(model, teacher, weighing)

    def observe(draws: np.ndarray) -> Draws:
        observed = products(draws)
        pairs = observed["pairs"] if start == BOTH else observed.pop("pairs")
        gibbs = np.einsum("ata->at", pairs)
        observed["error"] = error_series(pairs)
        observed["spread"] = gibbs.mean(axis=0) - observed["error"]
        # A true draw would have a tail of its own, which doubles the tail's share.
        observed["half_gibbs_error"] = (gibbs + model.dropped_power) / 2
        if isinstance(model, KnownPerceptron):
            observed |= _overlaps(model, teacher, draws, follow=start in FOLLOWING)
        return observed

    def faults(draws: Draws) -> Iterator[Finding]:
        if has_features:
            yield from _decay(draws["matched_overlap"][..., decided])
        if matched:
            error, half_gibbs = (draws[name].mean() for name in ERRORS)
            noise = float(np.linalg.norm([standard_error(draws[name]) for name in ERRORS]))
            yield from disagreement(error, half_gibbs, noise, draws, dimension)
        if weighing:
            yield from weighing.faults(draws)
        if has_features:
            yield from _flips(draws["matched_overlap"], decided)

    def stretch(draws: Draws) -> float:
        if start != BOTH:
            return stretch_for(draws["spread"].mean(), noise_as_error)
        # Blind chains may be stuck far away. Those from the teacher begin at one point, and their
        # Gibbs error is the first to show how far they range.
        first = teachers_chains(len(draws["pairs"]))
        return stretch_for(draws["half_gibbs_error"][:first].mean(), noise_as_error)

    def worth(draws: Draws) -> float:
        if not has_features:
            return np.inf
        return _worth(draws["matched_overlap"][..., decided], readouts[decided])

    derive = weighing.apply if weighing else lambda draws: draws
    return Observables(observe, ERRORS, faults=faults, stretch=stretch, derive=derive, worth=worth)


def stretch_for(error: float, noise_var: float) -> float:
    """Return how much wider the posterior is than its curvature says: unlearned rows roam."""
    return float(np.sqrt(1 + max(error, 0) / noise_var))


def name_features(indices: np.ndarray) -> str:
    """Return the features at these indices as a message names them, counted from 1."""
    listed = ", ".join(map(str, indices[:8] + 1))
    if indices.size > 8:
        listed += f" and {indices.size - 8} more"
    return f"features {listed}" if indices.size > 1 else f"feature {listed}"


def _overlaps(
    model: KnownPerceptron, teacher: AnyNetwork, draws: np.ndarray, follow: bool
) -> Draws:
    """Return those of the last layer's features, and for a deep model each layer's mean.

    With `follow`, a feature's `overlap` is with whichever row holds it, and not only with its own.
    """
    of_draws = []
    for draw in draws.reshape(-1, *draws.shape[2:]).astype(float):
        weights = model.weights(draw)
        of_draws.append(layer_cosines([*weights.inner, weights.rows[: model.features]], teacher))
    last = np.array([of_layers[-1] for of_layers in of_draws])
    own = np.zeros((len(last), last.shape[-1]))
    own[:, : min(last.shape[1:])] = np.diagonal(last, axis1=1, axis2=2)
    matched = np.array([match(cosines) for cosines in np.abs(last)])
    found = {
        "overlap": np.where(follow & (matched > FOUND_IN_DRAW), matched, own),
        "matched_overlap": matched,
    }
    if model.inner:
        found["layer_overlap"] = np.array([layer_overlaps(of_layers) for of_layers in of_draws])
    shape = (*draws.shape[:2], -1)
    return {name: values.astype(np.float32).reshape(shape) for name, values in found.items()}


def _decay(matched: np.ndarray) -> Iterator[Finding]:
    """Yield a failure for a slow loss or gain of features, which can hide in the error's noise."""
    change, se = trend(matched.sum(axis=2, dtype=float))
    if abs(change) > SIGNIFICANT * se and abs(change) > 0.5:
        what = "leaving the teacher" if change < 0 else "being found"
        yield Finding(
            "features_moving",
            f"features still {what}: their summed overlap changed by {change:+.1f} "
            "over the kept draws",
        )


def _worth(matched: np.ndarray, readouts: np.ndarray) -> float:
    """Return a chain's worth from the learned features, which show the error's slow modes."""
    learned = matched.mean(axis=(0, 1)) > FOUND_IN_DRAW
    if learned.sum() < _MANY:
        return np.inf
    return pooled_worth((readouts**2 * matched**3)[..., learned])


def _flips(matched: np.ndarray, decided: np.ndarray) -> Iterator[Finding]:
    """Yield a failure if chains hold different features. Rows that trade places do not count."""
    halves = np.concatenate([half.mean(axis=1) for half in np.array_split(matched, 2, axis=1)])
    moved = np.flatnonzero(decided & (np.ptp(halves, axis=0) > _FLIP))
    rhats = np.array([rank_rhat(matched[..., i]) for i in moved])
    flipping = moved[rhats > NOTABLE_RHAT]
    if flipping.size:
        yield Finding(
            "flips",
            f"unweighed flips: R-hat of the overlap of {name_features(flipping)} "
            f"is up to {rhats.max():.2f}",
        )


def disagreement(
    error: float, half_gibbs: float, noise: float, draws: Draws, d: float
) -> Iterator[Finding]:
    """Yield a failure if the two errors differ by more than `noise` and one instance explain."""
    instance = half_gibbs * _instance_scatter(draws, d)
    if abs(error - half_gibbs) > SIGNIFICANT * np.hypot(instance, noise):
        yield Finding(
            "estimators",
            f"estimators disagree: error is {error:.4g} and half_gibbs_error is {half_gibbs:.4g}, "
            "further apart than one instance explains",
        )


def _instance_scatter(draws: Draws, d: float) -> float:
    """Return by how much the two errors differ on one instance, relative to their size.

    It is 1/sqrt(2 m), where m = (tr S)^2 / tr S^2 counts the directions in which the posterior's
    functions vary, with the covariance S. For the perceptron m is about k_c d. Otherwise four
    chains measure it, since E (f_a - f_b)(f_c - f_d) has the mean square 4 tr S^2.
    """
    if "matched_overlap" in draws:
        learned = np.sum(draws["matched_overlap"].mean(axis=(0, 1)) > FOUND_IN_DRAW)
        return float(1 / np.sqrt(2 * max(1, learned) * d) + 1 / d)
    if len(draws.get("pairs", ())) < 4:
        return 0.5**0.5  # the most that it can be
    P = draws["pairs"]
    crossed = P[0, :, 2] - P[0, :, 3] - P[1, :, 2] + P[1, :, 3]
    distance = P[0, :, 0] - 2 * P[0, :, 1] + P[1, :, 1]
    return float(np.sqrt(np.mean(crossed**2) / 2) / distance.mean() + 1 / d)
