"""The few numbers that are kept of a draw, and the checks on them. Only this and the starts see the teacher."""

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
from bayes_fl.model import AnyNetwork, KnownModel, Network, expand
from bayes_fl.posterior._options import BOTH, FOLLOWING, teachers_chains
from bayes_fl.posterior._products import ExactProducts, TestedProducts
from bayes_fl.posterior._weighing import Weighing, error_series
from bayes_fl.teacher import FOUND_IN_DRAW, inputs_of, layer_cosines, layer_overlaps, match
from bayes_fl.verdict import Finding

ERRORS = ("error", "half_gibbs_error")
NOTABLE_RHAT = 1.1  # of any one of many overlaps
_FLIP = 0.15  # between the mean overlaps of two half chains: several times what a feature moves within a state
_MANY = 10  # features


def observables_for(
    model: KnownModel,
    teacher: AnyNetwork,
    weighing: Weighing | None = None,
    start: str = "",
    matched: bool = True,
) -> Observables:
    """`error` is one series for all chains, so it is the Gibbs error's R-hat that compares the chains.

    The two errors estimate one number only if the model is `matched` to the teacher.
    """
    decided = ~weighing.in_doubt if weighing else np.ones(len(teacher.readouts), bool)
    dimension = inputs_of(teacher).effective_dimension(teacher.rows.shape[1])
    noise_as_error = model.noise_as_error

    def faults(draws: Draws) -> Iterator[Finding]:
        yield from _decay(draws["matched_overlap"][..., decided])
        if matched:
            error, half_gibbs = (draws[name].mean() for name in ERRORS)
            noise = float(np.linalg.norm([standard_error(draws[name]) for name in ERRORS]))
            yield from disagreement(error, half_gibbs, noise, draws["matched_overlap"], dimension)
        yield from weighing.faults(draws) if weighing else ()
        yield from _flips(draws["matched_overlap"], decided)

    def stretch(draws: Draws) -> float:
        if start != BOTH:
            return stretch_for(draws["spread"].mean(), noise_as_error)
        # Blind chains may be stuck far away. Those from the teacher begin at one point, and their Gibbs error is
        # the first to show how far they range.
        first = teachers_chains(len(draws["pairs"]))
        return stretch_for(draws["half_gibbs_error"][:first].mean(), noise_as_error)

    return Observables(
        _Scorer(model, teacher, weighing, start),
        ERRORS,
        faults,
        stretch,
        weighing.apply if weighing else lambda draws: draws,
        lambda draws: _worth(draws["matched_overlap"][..., decided], teacher.readouts[decided]),
    )


def name_features(indices: np.ndarray) -> str:
    """Features count from 1."""
    listed = ", ".join(map(str, indices[:8] + 1))
    if indices.size > 8:
        listed += f" and {indices.size - 8} more"
    return f"features {listed}" if indices.size > 1 else f"feature {listed}"


def stretch_for(error: float, noise_var: float) -> float:
    """Unlearned rows are stiff, yet roam: the posterior is this much wider than its curvature suggests."""
    return float(np.sqrt(1 + max(error, 0) / noise_var))


class _Scorer:
    def __init__(
        self, model: KnownModel, teacher: AnyNetwork, weighing: Weighing | None, start: str
    ) -> None:
        self._model, self._teacher, self._weighing, self._start = model, teacher, weighing, start
        self._inputs = inputs_of(teacher)
        self._tested = TestedProducts(model, teacher)
        self._exact = None
        if isinstance(teacher, Network) and self._inputs.held_out is None:
            self._exact = ExactProducts(expand(self._inputs.on_white_inputs(teacher)))

    def __call__(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Observables of shape (chain, draw, ...) for `weights` of shape (chain, draw, ...).

        With r_a = f_a - f_teacher, `error` is E r_a r_b averaged over pairs of chains. Independent chains
        make its mean the error of the exact posterior mean. `spread` is E (f_a - f_b)^2 / 2, which estimates
        the same without the teacher. Both belong to all chains at once, so their chain axis has length 1.
        """
        observed = self._overlaps(weights)
        if self._exact:
            chains = [
                self._model.expand(self._inputs.standardise(draws.astype(float)))
                for draws in weights
            ]
            pairs, test_variance = self._exact(chains)
            if self._weighing:
                observed["products"] = np.array(
                    [self._weighing.products(chain) for chain in chains]
                )
        else:
            pairs, test_variance = self._tested(weights)
        if self._start == BOTH:
            observed["pairs"] = pairs
        if test_variance is not None:
            observed["test_variance"] = test_variance
        gibbs = np.einsum("ata->at", pairs)
        error = error_series(pairs)
        return {
            "error": error,
            "spread": gibbs.mean(axis=0) - error,
            # A true draw would have a tail of its own, which doubles the tail's share.
            "half_gibbs_error": (gibbs + self._model.dropped_power) / 2,
        } | observed

    def _overlaps(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Those of the last layer's features, and for a deep model each layer's mean."""
        draws = weights.reshape(-1, *weights.shape[2:]).astype(float)
        *inner, last = self._model.layers(draws)
        each = [
            layer_cosines(layers, self._teacher)
            for layers in zip(*inner, last[:, : self._model.features], strict=True)
        ]
        cosine = np.array([cosines[-1] for cosines in each])
        own = np.zeros((len(draws), cosine.shape[-1]), dtype=np.float32)
        own[:, : min(cosine.shape[1:])] = np.diagonal(cosine, axis1=1, axis2=2)
        matched = np.array([match(draw) for draw in np.abs(cosine)], np.float32)
        found = {
            "overlap": np.where(
                (self._start in FOLLOWING) & (matched > FOUND_IN_DRAW), matched, own
            ),
            "matched_overlap": matched,
        }
        if inner:
            found["layer_overlap"] = np.array(
                [layer_overlaps(cosines) for cosines in each], np.float32
            )
        return {name: values.reshape(*weights.shape[:2], -1) for name, values in found.items()}


def _decay(matched: np.ndarray) -> Iterator[Finding]:
    """A slow loss or gain of features can hide in the error's noise, so watch their summed overlap too."""
    change, se = trend(matched.sum(axis=2, dtype=float))
    if abs(change) > SIGNIFICANT * se and abs(change) > 0.5:
        what = "leaving the teacher" if change < 0 else "being found"
        yield Finding(
            "features_moving",
            f"features still {what}: their summed overlap changed by {change:+.1f} over the kept draws",
        )


def _worth(matched: np.ndarray, readouts: np.ndarray) -> float:
    """Each learned feature has a share of the error's fluctuation, and together they show its slow modes."""
    learned = matched.mean(axis=(0, 1)) > FOUND_IN_DRAW
    return (
        pooled_worth((readouts**2 * matched**3)[..., learned]) if learned.sum() >= _MANY else np.inf
    )


def _flips(matched: np.ndarray, decided: np.ndarray) -> Iterator[Finding]:
    """Matched overlaps do not change when rows only trade places or signs, which leaves the network as it is."""
    halves = np.concatenate([half.mean(axis=1) for half in np.array_split(matched, 2, axis=1)])
    moved = np.flatnonzero(decided & (np.ptp(halves, axis=0) > _FLIP))
    rhats = np.array([rank_rhat(matched[..., i]) for i in moved])
    if (flipping := moved[rhats > NOTABLE_RHAT]).size:
        yield Finding(
            "flips",
            f"unweighed flips: R-hat of the overlap of {name_features(flipping)} is up to {rhats.max():.2f}",
        )


def disagreement(
    error: float, half_gibbs: float, noise: float, matched: np.ndarray, d: float
) -> Iterator[Finding]:
    """The estimators agree on average over teachers; on one, to about 1/sqrt(2 k_c d) of their size.

    `noise` is the standard error of their difference, and `matched` holds the draws' matched overlaps.
    """
    learned = max(1, int(np.sum(matched.mean(axis=(0, 1)) > FOUND_IN_DRAW)))
    instance = half_gibbs * (1 / np.sqrt(2 * learned * d) + 1 / d)
    if abs(error - half_gibbs) > SIGNIFICANT * np.hypot(instance, noise):
        yield Finding(
            "estimators",
            f"estimators disagree: error is {error:.4g} and half_gibbs_error is {half_gibbs:.4g}, "
            "further apart than one instance explains",
        )
