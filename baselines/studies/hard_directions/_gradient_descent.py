"""Full-batch gradient descent on the first layer, as in Montanari and Wang (arXiv:2602.01434)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from baselines.base import Baseline, unit_scales
from baselines.gradient import descend
from baselines.moments import matched_scales, optimal_directions
from baselines.studies.hard_directions._hessian import lowest_eigenpairs
from bayes_fl.model import ActivationLike, Network, get_activation
from bayes_fl.numerics import unit_rows
from bayes_fl.studies.hard_directions import DescentSettings, Huber, huber_loss, huber_threshold
from bayes_fl.studies.links import LinkLike, get_link
from bayes_fl.utils import choice, flag, positive, whole

_SNAPSHOTS = 120
_HESSIANS = 24
_JITTER = 0.1  # keeps units that share a spectral direction apart


@dataclass(repr=False, eq=False)
class GradientDescent(Baseline):
    """f(x) = mean_j activation(w_j . x), with only the w_j trained: no momentum, projection or decay.

    Args:
        width: The number of hidden units.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        steps: Each on all samples.
        random_state: Seeds all that is random in a fit.
        loss: `huber`, which is r^2 / 2 up to `huber` and linear beyond, or `square` for r^2 / 2.
        learning_rate: It is multiplied by the width, so that a unit moves alike at any width.
        init: `random`, or `spectral` for the optimal spectral directions of `link` with `noise_var`.
        init_norm: The norm of each row at the start.
        eigenpairs: How many of the Hessian's lowest eigenpairs to find at about 24 of the steps.
        standardize: Train on X and y scaled to unit size.

    Attributes:
        history_: Arrays `epoch`, the steps from 0, and `train_loss`.
        snapshots_: (step, network) at about 120 steps, closer at first.
        hessians_: (step, eigenvalues, eigenvectors of shape (eigenpairs, width, d)).

    `fit` raises `DivergenceError` if the loss overflows.
    """

    history_is_squared_error = False

    width: int = 1
    _: KW_ONLY
    activation: ActivationLike = DescentSettings.activation
    loss: str = DescentSettings.loss
    huber: float = DescentSettings.huber
    learning_rate: float = DescentSettings.learning_rate
    steps: int = 1000
    init: str = "random"
    init_norm: float = DescentSettings.init_norm
    link: LinkLike = "phase-retrieval"
    noise_var: float = 0.0
    eigenpairs: int = 0
    standardize: bool = False
    random_state: int | None = 0

    def check_settings(self) -> Any:
        for name, least in (("width", 1), ("steps", 1), ("eigenpairs", 0)):
            whole(name, getattr(self, name), least)
        for name in ("learning_rate", "init_norm", "noise_var"):
            positive(name, getattr(self, name), or_zero=name == "noise_var")
        get_link(self.link)
        flag("standardize", self.standardize)
        init = choice("init", self.init, ("random", "spectral"))
        return get_activation(self.activation), huber_threshold(self.loss, self.huber), init

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        (activation, huber, init), width, steps = (
            self.check_settings(),
            int(self.width),
            int(self.steps),
        )
        scales = unit_scales(X, y, self.standardize)
        rows = unit_rows(rng.standard_normal((width, X.shape[1])))
        if init == "spectral":
            matched = (
                matched_scales(X, y, self.link, self.noise_var) if self.standardize else scales
            )
            found = optimal_directions(*matched.apply(X, y), self.link, self.noise_var)[0]
            repeats = np.arange(width)[:, None] >= 2 * len(found)
            rows = unit_rows(
                np.resize(np.vstack([found, -found]), rows.shape) + _JITTER * repeats * rows
            )

        def network(rows: np.ndarray) -> Network:
            return Network(rows, np.full(width, 1 / width), activation)

        X, scaled = scales.apply(X, y)
        stops = _spaced(steps, _SNAPSHOTS)
        loss: Any = Huber(np.float32(huber)) if np.isfinite(huber) else None
        path, losses = descend(
            X, scaled, network(self.init_norm * rows), self.learning_rate * width, stops, loss=loss
        )
        last = huber_loss(network(path[-1]).predict(X) - scaled, huber)[0].mean()
        self.history_ = {
            "epoch": np.arange(steps + 1),
            "train_loss": np.append(losses, last) * scales.labels**2,
        }
        self.snapshots_ = [
            (step, scales.restore(network(rows))) for step, rows in zip(stops, path, strict=True)
        ]
        chosen = np.unique(
            np.linspace(0, len(stops) - 1, _HESSIANS if self.eigenpairs else 0).astype(int)
        )
        self.hessians_ = [
            (stops[i], *lowest_eigenpairs(network(path[i]), X, scaled, huber, int(self.eigenpairs)))
            for i in chosen
        ]
        self.network_, self.huber_ = self.snapshots_[-1][1], huber * scales.labels
        self.components_ = unit_rows(path[-1])


def _spaced(steps: int, count: int) -> list[int]:
    return [0, *np.unique(np.geomspace(1, steps, count + 40).round().astype(int)).tolist()]
