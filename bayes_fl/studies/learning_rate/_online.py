"""How many samples spherical SGD needs, from the mean drift of its overlap m with a single index.

Each of its three rules takes w to the direction of w + step psi P x, where P projects out w. One
sample then moves m by step x D(m) on average, where

    D(m) = (1 - m^2) sum_i mu_i m^(i-1) / (i-1)!,    mu_i = E[psi(link(a), b) He_i(a) He_(i-1)(b)],

for independent standard normal a and b. After Tsiolis, Mousavi-Hosseini and Erdogdu
(arXiv:2510.21020).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import factorial

from bayes_fl.model import Activation, ActivationLike, get_activation
from bayes_fl.numerics import Array, hermite_polynomials, quadrature
from bayes_fl.studies.links import HIT, NEGLIGIBLE, LinkLike, bin_labels, index_nodes, single_index
from bayes_fl.utils import InputError, choice, positive, whole

RULES = ("online", "alternating", "reuse")
_DEGREES = np.arange(1, 9)
_MAX_EXPONENT = 12


def update_size(
    rule: str, activation: Activation, y: Array, z: Array, trial_rate: Array, depth: int = 2
) -> Array:
    """Return psi, for the label y and z = w . x.

    `trial_rate` is the size of the trial step: that of the readouts for `alternating`, and that of
    w times |P x|^2 for `reuse`. A student of `depth` layers applies the activation depth - 1 times,
    each with a readout of 1.
    """
    if rule == "reuse":
        return y * activation.derivative(z + trial_rate * y * activation.derivative(z))
    layers = [z]
    for _ in range(depth - 1):
        layers.append(activation(layers[-1]))
    psi = y
    slope_above = 1.0  # of the output in this layer's
    for layer in reversed(range(depth - 1)):
        slope = activation.derivative(layers[layer])
        psi = psi * slope
        if rule == "alternating":
            psi = psi * (1 + trial_rate * y * slope_above * layers[layer + 1])
        slope_above = slope_above * slope
    return psi


@dataclass(frozen=True, eq=False)
class OnlinePrediction:
    """What `predict_online` returns, for a start at the overlap m = d^(-1/2).

    Attributes:
        mu: The coefficients mu_1 to mu_8 of the drift, of which mu_i multiplies m^(i-1).
        learning_rate: The rate that the prediction is for.
        samples: How many it takes until the drift alone brings m to 1/2. It is infinite if that
            never happens.
        crossover: The trial rate at which the lower degrees match the drift of online SGD, or None.
        scaling: The order of the samples up to logarithms, which is the least d^max(i-1, 1) /
            mu_i^2 among the positive mu_i.
    """

    mu: np.ndarray
    learning_rate: float
    samples: float
    crossover: float | None
    scaling: float


def predict_online(
    link: LinkLike,
    d: int,
    rule: str = "online",
    trial_rate: float = 0.0,
    *,
    learning_rate: float | None = None,
    activation: ActivationLike | None = None,
    depth: int = 2,
    noise_var: float = 0.0,
) -> OnlinePrediction:
    """Return the prediction for `baselines.SphericalSGD`. The activation is by default the link.

    It follows the mean drift of the overlap, and gives the drift's coefficients, the samples needed
    for an overlap of 0.5, and the trial rate above which the trial step starts to help.

    Without `learning_rate` it takes the noise-matched one, D(m) / (4 m d E psi^2) at the start.
    `depth` above 2 is for a student that applies the activation depth - 1 times, and alternates
    over all its readouts.

    Args:
        link: As for an `IndexProblem`.
        d: The input dimension.
        rule, trial_rate, learning_rate, activation: As for `baselines.SphericalSGD`.
        depth: The student's layers. Above 2, the update is our own reading of the paper's
            extension.
        noise_var: The variance of the Gaussian label noise.
    """
    teacher = single_index(link, "Spherical SGD")
    d = whole("d", d, 5)
    rule = choice("rule", rule, RULES)
    activation = activation or teacher.activation
    if activation is None:
        raise InputError(f"The link {teacher.name!r} is not an activation, so give the student's.")
    student = get_activation(activation)
    trial_rate = positive("trial_rate", trial_rate, or_zero=True)
    depth = whole("depth", depth, 2, 6)
    if depth > 2 and rule == "reuse":
        raise InputError("A depth above 2 is for the rules online and alternating.")
    is_noisy = positive("noise_var", noise_var, or_zero=True) > 0

    # The axes of psi are the teacher's index a, the student's b, and the label's noise.
    nodes, weights = quadrature(0.08)
    noise, noise_weights = quadrature(0.8, 5.6) if is_noisy else (np.zeros(1), np.ones(1))
    y = teacher(nodes[:, None])[:, None, None] + np.sqrt(noise_var) * noise

    def psi(z: np.ndarray, trial_rate: float) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            values = update_size(rule, student, y, z[..., None], trial_rate, depth)
        if not np.abs(values).max() < 1e140:
            raise InputError("The update overflows. Use a smaller depth, or a bounded activation.")
        return values

    def series(trial_rate: float) -> np.ndarray:
        """Return mu_i / (i-1)!, with what is only rounding set to 0."""
        basis = hermite_polynomials(nodes, _DEGREES.size) * weights
        values = psi(nodes, trial_rate) @ noise_weights
        terms = np.vecdot(basis[1:] @ values, basis[:-1])
        sizes = np.vecdot(np.abs(basis[1:]) @ np.abs(values), np.abs(basis[:-1]))
        return np.where(np.abs(terms) > 1e-9 * sizes, terms, 0) * np.sqrt(_DEGREES)

    def drift(m: float) -> float:
        z = m * nodes[:, None] + np.sqrt(1 - m * m) * nodes
        values = psi(z, trial_rate * (d - 1) / d if rule == "reuse" else trial_rate) @ noise_weights
        return float(weights @ (values * (nodes[:, None] - m * z)) @ weights)

    start = d**-0.5
    if learning_rate is None:
        mean_square = weights @ (psi(nodes, trial_rate) ** 2 @ noise_weights) @ weights
        learning_rate = abs(drift(start)) / (4 * start * d * mean_square)
    else:
        learning_rate = positive("learning_rate", learning_rate)
    mu = series(trial_rate) * factorial(_DEGREES - 1)
    orders = float(d) ** np.maximum(_DEGREES - 1, 1)[mu > 0] / mu[mu > 0] ** 2
    return OnlinePrediction(
        mu=mu,
        learning_rate=float(learning_rate),
        samples=_samples_to_hit(drift, learning_rate, start),
        crossover=_crossover(series, start),
        scaling=float(orders.min(initial=np.inf)),
    )


def _samples_to_hit(drift: Callable[[float], float], learning_rate: float, start: float) -> float:
    """Return the integral of dm / (learning_rate D(m)), by Gauss-Legendre in log m."""
    points, weights = np.polynomial.legendre.leggauss(16)
    overlaps = start * (HIT / start) ** ((points + 1) / 2)
    speeds = learning_rate * np.array([drift(m) for m in overlaps])
    if not speeds.min() > 0:
        return np.inf
    return float(np.log(HIT / start) / 2 * weights @ (overlaps / speeds))


def _crossover(series: Callable[[float], np.ndarray], start: float) -> float | None:
    """Return the trial rate at which lower degrees match the leading drift without a trial step."""
    powers = start ** (_DEGREES - 1)
    terms = series(0) * powers
    lead = int(np.argmax(terms != 0))
    if terms[lead] <= 0:
        return None

    def excess(log_rate: float) -> float:
        return series(np.exp(log_rate))[:lead] @ powers[:lead] - terms[lead]

    for high in range(-18, 4, 3):
        if excess(high) > 0:
            return float(np.exp(brentq(excess, -60, high, xtol=1e-6)))
    return None


class Exponents(NamedTuple):
    """The exponents of a link f that set what SGD needs. Each is None if it exceeds 12.

    Attributes:
        information: The least l >= 1 with E[f(z) He_l(z)] != 0.
        of_square: The same for f^2, which governs alternating SGD.
        generative: The least l >= 1 for which E[He_l(z) | y] is not always 0.
    """

    information: int | None
    of_square: int | None
    generative: int | None


def link_exponents(link: LinkLike) -> Exponents:
    """Return the information and generative exponents of a link of one index.

    The information exponent is the lowest degree, from 1 up, in the link's Hermite expansion. The
    second number is that of the link's square, and the generative exponent is the lowest that any
    function of the label has.

    Args:
        link: As for an `IndexProblem`.
    """
    link = single_index(link, "An exponent")
    z, z_weights = index_nodes(1)
    basis = hermite_polynomials(z[:, 0], _MAX_EXPONENT)[1:]
    levels = np.linspace(0, 1, 41)[1:-1]
    masses, _, means = bin_labels(link(z), z_weights, basis, noise_var=0.0, levels=levels)

    nodes, weights = quadrature(0.001)  # high degrees need the far tails
    weighted_basis = hermite_polynomials(nodes, _MAX_EXPONENT)[1:] * weights
    values = link(nodes[:, None])

    def degrees_in(f: np.ndarray) -> np.ndarray:
        return (weighted_basis @ f) ** 2 > 1e-11 * (weights @ f**2)

    def lowest(is_present: np.ndarray) -> int | None:
        return int(is_present.argmax()) + 1 if is_present.any() else None

    return Exponents(
        information=lowest(degrees_in(values)),
        of_square=lowest(degrees_in(values**2)),
        generative=lowest(means**2 @ masses > NEGLIGIBLE / 100),
    )
