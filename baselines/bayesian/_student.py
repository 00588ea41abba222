"""A student that samples its posterior, and never sees the teacher's rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted, validate_data

from baselines.base import Baseline, Scales, refit, unit_scales
from bayes_fl.model import ActivationLike, AnyNetwork, get_activation
from bayes_fl.numerics import jax_threads, unit_rows
from bayes_fl.search import CHAINS, SETTLING, Growth, UnitEvidence, average
from bayes_fl.utils import InputError, positive, whole

_SEARCH_SHARE = 0.75  # of a budget
_KEPT = 32  # draws of each chain
_QUADRATIC = 0.05  # the share of degree 2 in the nonlinear power from which a tail is worthwhile


@dataclass(repr=False, eq=False, kw_only=True)
class BayesianStudent(Baseline):
    """Finds features one by one in the residual, and predicts with the posterior mean.

    Args:
        readouts: The teacher's readouts, in the units of y, if they are known. Give `noise_var`
            with them. Without both, the readouts, the noise and the width are inferred.
        noise_var: The variance of the label noise.
        max_width: The most features to look for.
        patience: Stop after this many long searches in a row have found nothing. With 0 it makes
            only short ones.
        draws: Of each of the two chains, once the search has ended.
        tail: How many spare units are sampled with the features found, to learn the quadratic part
            of the others together. By default 2d/3, or none if the activation has next to no second
            Hermite coefficient.
        budget: About the most passes over the data, by both chains together. The search ends after
            three quarters of them, and the rest draw from the network found so far. By default
            there is no limit.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        random_state: Seeds all that is random in a fit.

    Attributes:
        network_: The mean of `draws_`, as one wide network with a linear term.
        components_: The directions of the trusted features, the strongest first. Both chains agree
            on them, and their `evidence_`, an approximate log Bayes factor, exceeds 5.
        recommended_width_: How many there are.
        compact_network_: The least-squares network on those directions alone, with a linear term.
        noise_var_: The variance that it leaves: the label noise, and what it has not learned.
        snapshots_: (passes, network) after each step of the search, and at the end.
        history_: The arrays `epoch`, which has those passes, and `flops`.
    """

    activation: ActivationLike = "tanh2"
    readouts: ArrayLike | None = None
    noise_var: float | None = None
    max_width: int = 256
    patience: int = 2
    draws: int = 40
    tail: int | None = None
    budget: int | None = None
    random_state: int | None = 0

    def check_settings(self) -> np.ndarray | None:
        """Refuse a bad setting, and return the known readouts that are not 0, if there are any."""
        get_activation(self.activation, remove_linear=True)
        whole("max_width", self.max_width)
        whole("patience", self.patience, 0)
        whole("draws", self.draws, SETTLING)
        if self.tail is not None:
            whole("tail", self.tail, 0, 10_000)
        if self.budget is not None:
            whole("budget", self.budget)
        if (self.readouts is None) != (self.noise_var is None):
            raise InputError("Give readouts and noise_var together, or neither.")
        if self.readouts is None:
            return None
        positive("noise_var", self.noise_var, or_zero=True)
        readouts = np.asarray(self.readouts)
        is_list = readouts.ndim == 1 and readouts.dtype.kind in "iuf"
        if not is_list or not 0 < np.abs(readouts).sum() < np.inf:
            raise InputError("readouts must be a list of finite numbers, not all 0.")
        return readouts[readouts != 0].astype(float)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        readouts = self.check_settings()
        scales = unit_scales(X, y)
        X, y = scales.apply(X, y)
        n, d = X.shape
        # A feature has d + 1 weights, and the linear term as many.
        most = min(int(self.max_width), n // (d + 1) - 1)
        budget = float(self.budget or np.inf)
        with jax_threads(CHAINS, "float32") as each:
            growth = Growth(X, y, get_activation(self.activation), rng, each)
            growth.work.limit = _SEARCH_SHARE * budget
            self._search(growth, most if readouts is None else min(most, readouts.size))
            if tail := self._tail_size(d):
                growth.add_tail(tail)
                growth.sample(growth.affordable(int(self.draws), budget) // 2)
            if readouts is not None:
                growth.impose(readouts / scales.labels, (self.noise_var or 0) / scales.labels**2)
            draws = growth.sample(growth.affordable(int(self.draws), budget))

        thinned = [chain[:: -(-len(chain) // _KEPT)] for chain in draws]
        self.draws_ = [scales.restore(network) for chain in thinned for network in chain]
        self.network_ = average(self.draws_)
        noise_var = np.mean([chain.noise_var for chain in growth.chains])
        self.noise_var_ = float(noise_var) * scales.labels**2

        units = growth.summarise(draws)
        order = np.argsort(-units.evidence)
        trusted = order[units.trusted[order]]
        nonlinear = get_activation(self.activation, remove_linear=True)
        compact = refit(X, y, units.rows[trusted], nonlinear, both_signs=False)
        self.compact_network_ = scales.restore(compact)
        self.evidence_ = units.evidence[trusted]
        self.recommended_width_ = trusted.size
        self.diagnostics_ = {
            "recommended_width": trusted.size,
            "units": order.size,
            "noise_var": self.noise_var_,
        }
        self._keep_history(growth, scales)
        self.components_ = unit_rows(units.rows[trusted])

    def _search(self, growth: Growth, most: int) -> None:
        """Grow the network. Message passing is quicker, and leaves candidates the last features."""
        patience = int(self.patience)
        if not self.input_departure_ and growth.seek(most, patience):
            growth.grow(most, patience, thorough=True)
        else:
            growth.grow(most, patience * growth.haste)  # shorter searches must not give up sooner

    def _tail_size(self, d: int) -> int:
        if self.tail is not None:
            return int(self.tail)
        is_quadratic = UnitEvidence(get_activation(self.activation)).quadratic_share > _QUADRATIC
        return min(2 * d // 3, int(self.max_width)) if is_quadratic else 0

    def _keep_history(self, growth: Growth, scales: Scales) -> None:
        self.snapshots_: list[tuple[int, AnyNetwork]] = [
            (one.passes, scales.restore(one.network)) for one in growth.snapshots
        ]
        self.snapshots_.append((growth.work.passes, self.network_))
        self.history_ = {
            "epoch": np.array([passes for passes, _ in self.snapshots_]),
            "flops": np.array([*(one.flops for one in growth.snapshots), growth.work.flops]),
        }

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the two ends of an interval that holds a fresh label with probability `level`."""
        check_is_fitted(self, "components_")
        if positive("level", level) >= 1:
            raise InputError(f"level must lie between 0 and 1, not {level!r}.")
        X = validate_data(self, X, reset=False)
        values = np.array([draw.predict(X) for draw in self.draws_])
        margin = ndtri((1 + level) / 2) * np.sqrt(self.noise_var_ + values.var(axis=0, ddof=1))
        return values.mean(axis=0) - margin, values.mean(axis=0) + margin
