"""Restarts of Adam, and their ensemble."""

from dataclasses import dataclass

import numpy as np

from baselines.recipes._restarts import SHARED_ARGS, Restarts
from bayes_fl.model import average
from bayes_fl.utils import whole

_TRAPPED = (
    0.1  # the log-likelihood for each sample by which a fit in a poor minimum trails the best
)


@dataclass(repr=False, eq=False, kw_only=True)
class AdamEnsemble(Restarts):
    __doc__ = f"""Tunes Adam, trains it from several starts, and averages the good fits.

    Args:
        starts: The number of fits.
        keep: How many of them are averaged, from the least training loss on. With 1 these are plain
            restarts. By default all are, except those that are trapped at a clearly higher loss.
{SHARED_ARGS}

    Attributes:
        network_: It predicts the mean of what the `members_` predict.
        members_: The networks that were kept, the best first.
        components_: The directions of the best one.
    """

    starts: int = 6
    keep: int | None = None

    def check_settings(self) -> None:
        super().check_settings()
        if self.keep is not None:
            whole("keep", self.keep, 1, self.starts)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        fits = self._fits(X, y, rng)
        losses = np.array([self._training_loss(fit) for fit in fits])
        count = int(self.keep or np.sum(losses <= losses[0] + _TRAPPED))
        self.members_ = [fit.network_ for fit in fits[:count]]
        self.network_ = average(self.members_)
        self.components_ = fits[0].components_
        self.diagnostics_["members"] = len(self.members_)
