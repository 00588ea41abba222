"""Generalised approximate message passing for one index, with the Bayes-optimal denoisers.

As in Maillard, Loureiro, Krzakala and Zdeborova (arXiv:2006.05228).
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from baselines.base import Baseline, Scales
from baselines.moments import matched_scales, optimal_directions
from bayes_fl.numerics import quadrature, unit_rows
from bayes_fl.studies.hard_directions import REACH, denoiser_for, resolution
from bayes_fl.studies.links import LinkLike, get_link
from bayes_fl.utils import InputError, flag, whole

_START = 0.1  # the squared overlap that the spectral start is taken to have
_SETTLED = 1e-5  # relative change of the estimate


@dataclass(repr=False, eq=False)
class GAMP(Baseline):
    """Bayes GAMP with a Gaussian prior, from the optimal spectral start, and damped by a half.

    It predicts with the mean of link(z) under its Gaussian belief about z.

    Args:
        link: Of one index. Without label noise it must be `phase-retrieval`.
        max_iter: The most iterations; it stops earlier once the estimate has settled.
        standardize: Scale X to unit size, and y to the mean and variance that the link implies.
        noise_var: The variance of the Gaussian label noise.

    Attributes:
        coef_: The estimate of the teacher's row, whose squared norm estimates its squared overlap.
        variance_: The estimated variance of the index given x.
    """

    link: LinkLike = "phase-retrieval"
    _: KW_ONLY
    noise_var: float = 0.0
    max_iter: int = 300
    standardize: bool = False

    def check_settings(self) -> None:
        resolution(self.link, self.noise_var, "GAMP")
        whole("max_iter", self.max_iter)
        flag("standardize", self.standardize)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        n, d = X.shape
        link = get_link(self.link)
        self.scales_ = matched_scales(X, y, link, self.noise_var) if self.standardize else Scales()
        X, y = self.scales_.apply(X, y)
        if not self.noise_var and y.min() < -1e-6:
            raise InputError(
                f"Noiseless phase retrieval cannot give the label {y.min():.3g}. Give noise_var."
            )
        denoiser = denoiser_for(link, self.noise_var, y)
        step = resolution(link, self.noise_var, "GAMP")
        reach = REACH - 1 if step else np.inf

        (direction,), _ = optimal_directions(X, y, link, self.noise_var)
        # The spectral method cannot tell w from -w, and a link that is not even can.
        expected_indices, _ = denoiser.denoise(np.zeros(n), 1.0)
        estimate = np.copysign(np.sqrt(_START), expected_indices @ (X @ direction)) * direction
        variance = 1 - _START
        scores = np.zeros(n)
        for iteration in range(1, int(self.max_iter) + 1):
            # A belief must be no narrower than the denoiser's grid, and lie on it.
            means = np.clip(X @ estimate.astype(X.dtype) - variance * scores, -reach, reach)
            new_scores, slopes = denoiser.denoise(means, max(variance, step**2))
            scores = new_scores if iteration == 1 else (scores + new_scores) / 2
            # In theory the mean of scores^2 would do as well, but in practice it stalls.
            precision = max(-slopes.sum() / d, 1e-3)
            change = (scores.astype(X.dtype) @ X / d - estimate) / (1 + precision) / 2
            estimate = estimate + change
            variance = (variance + 1 / (1 + precision)) / 2
            if variance < 1e-8 or change @ change < _SETTLED**2 * variance * (estimate @ estimate):
                break
        self.n_iter_ = iteration
        self.coef_ = estimate / self.scales_.inputs
        self.variance_ = float(variance)
        self.components_ = unit_rows(estimate[None])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        nodes, weights = quadrature(0.4, 6)
        z = (X @ self.coef_)[:, None] + np.sqrt(self.variance_) * nodes
        means = get_link(self.link)(z[..., None]) @ weights
        return means * self.scales_.labels + self.scales_.centre
