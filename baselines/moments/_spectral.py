"""The second-order spectral method."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.linalg import eigh

from baselines.base import Baseline, Scales, input_scale, refit, unit_scales
from bayes_fl.model import ActivationLike, get_activation
from bayes_fl.studies.links import LEAST_MOMENT, LinkLike, get_link, label_law
from bayes_fl.utils import InputError, choice, flag, positive, whole

Preprocessing = Callable[[np.ndarray], np.ndarray]

# Each takes standardised labels. They are bounded, or large labels would make their own outliers.
_PREPROCESSING: dict[str, Preprocessing] = {
    "identity": lambda y: np.clip(y, -3, 3),
    "square": lambda y: np.minimum(y**2, 6),
    "abs": lambda y: np.minimum(np.abs(y), 3),
}
_SHUFFLES = 8


@dataclass(repr=False, eq=False)
class Spectral(Baseline):
    """Outlying eigenvectors of mean(T(y) x x^T), with readouts and a linear term refitted on them.

    It sees a feature through the second Hermite coefficient of T(y), and so sees little of an odd
    activation.

    Args:
        n_components: How many directions; by default those whose eigenvalues lie beyond the
            spectrum that shuffled labels give, on either side.
        preprocessing: T, applied to standardised labels: `identity`, `square`, `abs` (all three
            clipped), a function, or `auto` for the one that predicts a held-out fifth best, kept
            in `preprocessing_`. Or `optimal`, the best for labels of the given `link` and
            `noise_var`. It takes the labels as they are, in the link's units, and finds one
            direction for each of the link's indices. With a link, `auto` means `optimal`.
        remove_linear: Regress the linear part out of the labels first, unless T is `optimal`.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        random_state: Seeds all that is random in a fit.
    """

    n_components: int | None = None
    _: KW_ONLY
    preprocessing: str | Preprocessing = "auto"
    remove_linear: bool = True
    activation: ActivationLike = "tanh2"
    link: LinkLike | None = None
    noise_var: float = 0.0
    random_state: int | None = 0

    def check_settings(self) -> str | Preprocessing:
        if self.n_components is not None:
            whole("n_components", self.n_components)
        flag("remove_linear", self.remove_linear)
        get_activation(self.activation)
        if callable(self.preprocessing):
            return self.preprocessing
        name = choice("preprocessing", self.preprocessing, ["auto", "optimal", *_PREPROCESSING])
        if self.link is None and name == "optimal":
            raise InputError("The optimal preprocessing needs the link.")
        positive("noise_var", self.noise_var, or_zero=True)
        if name == "auto" and self.link is not None and get_link(self.link).function:
            return "optimal"
        return name

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        if (self.n_components or 0) > X.shape[1]:
            raise InputError(
                f"n_components is {self.n_components}, but X has only {X.shape[1]} feature(s)."
            )
        scales = Scales(input_scale(X))
        X = (X / scales.inputs).astype(np.float32)
        self.preprocessing_ = self.check_settings()
        if self.preprocessing_ == "auto":
            self.preprocessing_ = self._best_preprocessing(X, y, rng)
        directions, self.eigenvalues_ = self._directions(X, y, self.preprocessing_, rng)
        self.network_ = scales.restore(refit(X, y, directions, get_activation(self.activation)))
        self.components_ = directions

    def _best_preprocessing(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> str:
        """Return the name of the one that predicts a held-out fifth best."""
        held, rest = np.split(rng.permutation(len(X)), [len(X) // 5])
        inputs = X[rest]
        labels = y[rest]

        def loss(name: str) -> float:
            directions, _ = self._directions(inputs, labels, name, rng)
            network = refit(inputs, labels, directions, get_activation(self.activation))
            return float(np.mean((network.predict(X[held]) - y[held]) ** 2))

        return min(_PREPROCESSING, key=loss)

    def _directions(
        self,
        X: np.ndarray,
        y: np.ndarray,
        preprocessing: str | Preprocessing,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outlying eigenvectors as rows, and their eigenvalues."""
        if preprocessing == "optimal" and self.link is not None:
            directions, values = optimal_directions(X, y, self.link, self.noise_var)
            count = int(self.n_components or len(values))
            if count > len(values):
                raise InputError(
                    f"n_components is {count}, but the link has only {len(values)} index(es)."
                )
            return directions[:count], values[:count]
        if self.remove_linear:
            y = y - refit(X, y, np.empty((0, X.shape[1])), get_activation("linear")).predict(X)
        transform = preprocessing if callable(preprocessing) else _PREPROCESSING[preprocessing]
        weights = np.asarray(transform((y - y.mean()) / (y.std() or 1.0)), dtype=np.float32)
        if weights.shape != y.shape or not np.isfinite(weights).all():
            raise InputError("preprocessing must return one finite number for each label.")
        weights = (weights - weights.mean()) / len(X)

        def moment(weights: np.ndarray) -> np.ndarray:
            return ((X.T * weights) @ X).astype(float)

        values, vectors = np.linalg.eigh(moment(weights))
        shuffled = (moment(rng.permutation(weights)) for _ in range(_SHUFFLES))
        edges = np.array([np.linalg.eigvalsh(matrix)[[0, -1]] for matrix in shuffled])
        low, high = edges.mean(axis=0)
        spread = np.sqrt(edges.var(axis=0, ddof=1).mean())
        excess = np.maximum(values - high, low - values)
        count = int(self.n_components or np.sum(excess > 5 * spread))
        chosen = np.argsort(-excess)[:count]
        return vectors[:, chosen].T, values[chosen]


def optimal_directions(
    X: np.ndarray, y: np.ndarray, link: LinkLike, noise_var: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return one direction for each of the link's k indices z, and its eigenvalue.

    With the k x k matrix T(y) = I - E[z z^T | y]^(-1), they are the leading directions in the top
    eigenvectors of mean(T(y) kron x x^T). T has no lower bound, so the largest eigenvalues are far
    from the largest in size.
    """
    n, d = X.shape
    law = label_law(link, noise_var)
    k = law.k
    if k > d:
        raise InputError(f"The link has {k} indices, but X has only {d} feature(s).")
    moments, axes = np.linalg.eigh(law.second_at(y))
    along_axes = 1 - 1 / np.maximum(moments, LEAST_MOMENT)
    weights = (axes * along_axes[:, None]) @ axes.mT / n  # T(y) / n
    matrix = np.zeros((k, d, k, d))
    for i, j in zip(*np.tril_indices(k), strict=True):
        matrix[i, :, j] = (X.T * weights[:, i, j].astype(X.dtype)) @ X
    matrix = np.tril(matrix.reshape(k * d, -1))
    matrix += np.tril(matrix, -1).T

    directions = np.empty((k, d))
    values = np.empty(k)
    for index in range(k):
        (values[index],), vector = eigh(matrix, subset_by_index=(k * d - 1, k * d - 1))
        directions[index] = np.linalg.svd(vector.reshape(k, d), full_matrices=False).Vh[0]
        if index < k - 1:
            # Several outliers can lie along one direction of x, so all of it moves to the bottom.
            found = np.kron(np.eye(k), directions[index])
            matrix -= found.T @ (found @ matrix)
            matrix -= (matrix @ found.T + found.T / LEAST_MOMENT) @ found
    return directions, values


def matched_scales(X: np.ndarray, y: np.ndarray, link: LinkLike, noise_var: float) -> Scales:
    """Return the scales that take X to unit size, and y to the link's mean and variance."""
    law = label_law(link, noise_var)
    unit = unit_scales(X, y)
    mean = law.weights @ law.labels
    labels = float(unit.labels / np.sqrt(law.weights @ (law.labels - mean) ** 2))
    return Scales(inputs=unit.inputs, labels=labels, centre=float(unit.centre - labels * mean))
