"""What a label says about a single index z, given a Gaussian belief about it. GAMP and its theory share this.

After Maillard, Loureiro, Krzakala and Zdeborova (arXiv:2006.05228).
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.numerics import quadrature
from bayes_fl.studies.links import Link, LinkLike, single_index
from bayes_fl.utils import InputError, positive, require_memory

REACH = 6.0  # of the grid of z
_IMPLAUSIBLE = 16.0  # nats below the best value of z
_FINEST = 1e-3


class Candidates(NamedTuple):
    """For each label, the values of z that could have given it, and their log likelihoods."""

    points: np.ndarray
    log_weights: np.ndarray

    def denoise(self, mean: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """For z ~ N(mean, variance): (E[z | y] - mean) / variance, and its derivative in the mean."""
        gaps = self.points - mean[..., None]
        logits = self.log_weights - gaps**2 / (2 * variance)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        shift = np.vecdot(weights, gaps)
        return shift / variance, (
            np.vecdot(weights, (gaps - shift[..., None]) ** 2) / variance - 1
        ) / variance


def resolution(spec: LinkLike, noise_var: float, what: str) -> float:
    """The spacing of z that resolves the likelihood; 0 for noiseless phase retrieval, which needs no grid."""
    link = single_index(spec, what)
    if not positive("noise_var", noise_var, or_zero=True) and link.name == "phase-retrieval":
        return 0.0
    nodes, weights = quadrature(0.05)
    slope = np.sqrt(weights @ np.gradient(link(nodes[:, None]), nodes) ** 2)
    if (step := np.sqrt(noise_var) / (4 * slope)) < _FINEST:
        least = (4 * slope * _FINEST) ** 2
        raise InputError(
            f"{what} needs noiseless phase retrieval, or for this link a noise_var above {least:.1g}."
        )
    return min(0.06, float(step))


def candidates(link: Link, noise_var: float, y: np.ndarray) -> Candidates:
    step = resolution(link, noise_var, "The denoiser")
    if not step:
        return Candidates(np.sqrt(np.maximum(y, 0))[:, None] * [-1, 1], np.zeros((len(y), 2)))
    nodes = quadrature(step, REACH)[0]
    require_memory(f"The denoiser for {len(y):,} labels at this noise", 40.0 * len(y) * nodes.size)
    log_weights = -((y[:, None] - link(nodes[:, None])) ** 2) / (2 * noise_var)
    count = np.sum(
        log_weights > log_weights.max(axis=1, keepdims=True) - _IMPLAUSIBLE, axis=1
    ).max()
    kept = np.argsort(-log_weights, axis=1)[:, :count]
    return Candidates(nodes[kept], np.take_along_axis(log_weights, kept, axis=1))
