"""A mean-field network and an inner-product kernel, both even and quartic (arXiv:2306.16361).

They see only x / |x|.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.linalg import solve
from sklearn.utils import Tags

from baselines.base import Baseline
from baselines.gradient import descend
from bayes_fl.model import Activation, Network
from bayes_fl.numerics import Array, row_blocks, unit_rows
from bayes_fl.studies.beyond_kernels import NEURON, zonal_coefficients
from bayes_fl.studies.links import Zonal, gegenbauer, harmonics
from bayes_fl.utils import InputError, flag, positive, require_memory, whole

_SNAPSHOTS = 40


@dataclass(frozen=True)
class _Quartic:
    """a P_2(t) + b P_4(t). Hashable, so that equal ones share a compilation."""

    d: int
    a: float
    b: float

    def __call__(self, t: Array) -> Array:
        second, fourth = gegenbauer(t, self.d)
        return self.a * second + self.b * fourth


class _OnSphere(Baseline):
    """An estimator that takes its inputs to unit norm."""

    standardize: bool

    def _solve(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Zonal]:
        """Return the functions along training, of which the last is the fit."""
        raise NotImplementedError

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        if X.shape[1] < 2:
            raise InputError("A sphere needs at least 2 dimensions, but X has 1 feature(s).")
        centre = 0.0
        size = 1.0
        if flag("standardize", self.standardize):
            centre = y.mean()
            size = np.sqrt(2) * y.std() or 1.0  # the default neuron can reach a variance of 1/2
        path = self._solve(unit_rows(X.astype(float)), (y - centre) / size, rng)
        self.functions_ = [Zonal(one.rows, size * one.weights, float(centre)) for one in path]
        self.components_ = path[-1].rows if len(path) > 1 else np.empty((0, X.shape[1]))

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.functions_[-1].predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # an even function cannot fit its linear example
        return tags


@dataclass(repr=False, eq=False)
class MeanField(_OnSphere):
    """The mean of `width` neurons on the unit sphere, trained by projected gradient descent.

    Args:
        neuron: Its activation, `gegenbauer:s2:s4` for s2 sqrt(N_2) P_2 + s4 sqrt(N_4) P_4. No
            readout is trained, so a target with coefficients g times these is within reach only if
            about g2^2 <= g4 <= g2.
        learning_rate: For each neuron's gradient, without the factor 1 / width.
        standardize: Train on y centred and scaled to variance 1/2.
        steps: Each on all samples.
        random_state: Seeds all that is random in a fit.

    Attributes:
        functions_: The network at each of `times_`, the learning rate times the steps taken.
    """

    width: int = 128
    _: KW_ONLY
    neuron: str = NEURON
    learning_rate: float = 0.1
    steps: int = 500
    standardize: bool = False
    random_state: int | None = 0

    def check_settings(self) -> np.ndarray:
        whole("width", self.width)
        whole("steps", self.steps)
        positive("learning_rate", self.learning_rate)
        return zonal_coefficients("neuron", self.neuron)

    def _solve(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Zonal]:
        own = self.check_settings()
        width = int(self.width)
        d = X.shape[1]
        activation = Activation("quartic", _Quartic(d, *(own * np.sqrt(harmonics(d))).tolist()))
        start = Network(
            unit_rows(rng.standard_normal((width, d))), np.full(width, 1 / width), activation
        )
        steps = np.geomspace(1, int(self.steps), _SNAPSHOTS).round().astype(int)
        stops = [0, *np.unique(steps).tolist()]
        self.times_ = self.learning_rate * np.array(stops)
        path = descend(X, y, start, self.learning_rate * width, stops, on_sphere=True)[0]
        return [Zonal(unit_rows(rows), np.outer(own, start.readouts)) for rows in path]


@dataclass(repr=False, eq=False)
class HarmonicRidge(_OnSphere):
    """Ridge regression with the kernel h2^2 P_2 + h4^2 P_4.

    For a teacher of that `link` and `noise_var` it is the best predictor linear in y, as a mean
    over the teacher's direction, so it needs no tuning. It holds an n x n matrix. It has no
    directions: `components_` is empty.

    Args:
        link: A `gegenbauer` link.
        noise_var: The variance of the Gaussian label noise.
        standardize: Train on y centred and scaled to variance 1/2.
    """

    link: str = "gegenbauer:0.6:0.45"
    _: KW_ONLY
    noise_var: float = 0.0
    standardize: bool = False

    def check_settings(self) -> np.ndarray:
        positive("noise_var", self.noise_var, or_zero=True)
        return zonal_coefficients("The kernel's link", self.link) ** 2

    def _solve(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Zonal]:
        weights = self.check_settings()
        n, d = X.shape
        require_memory(f"The kernel matrix of {n:,} samples", 16.0 * n * n)
        kernel = np.vstack([_Quartic(d, *weights)(x @ X.T) for x in row_blocks(X)])
        kernel.flat[:: n + 1] += self.noise_var + 1e-8 * weights.sum()
        dual = solve(kernel.T, y, assume_a="sym", overwrite_a=True)
        return [Zonal(X, np.outer(weights / np.sqrt(harmonics(d)), dual))]
