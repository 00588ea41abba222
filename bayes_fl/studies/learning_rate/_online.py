"""How many samples spherical SGD needs, from the mean drift of its overlap m with a single index.

One sample moves m by step x D(m) on average, where D(m) = (1 - m^2) sum_i mu_i m^(i-1) / (i-1)! and
mu_i = E[psi(link(a), b) He_i(a) He_(i-1)(b)] for independent standard normal a and b.

After Tsiolis, Mousavi-Hosseini and Erdogdu (arXiv:2510.21020).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import factorial

from bayes_fl.model import ActivationLike, get_activation
from bayes_fl.numerics import hermite_polynomials, quadrature
from bayes_fl.studies.learning_rate._updates import RULES, update_size
from bayes_fl.studies.links import HIT, LinkLike, single_index
from bayes_fl.utils import InputError, choice, positive, whole

_DEGREES = np.arange(1, 9)


@dataclass(frozen=True, eq=False)
class OnlinePrediction:
    """For a start at m = d^(-1/2)."""

    mu: np.ndarray  # mu_1 to mu_8
    learning_rate: float
    samples: float  # until the drift alone takes m to 1/2; infinite if it never does
    crossover: (
        float | None
    )  # the trial rate at which terms of a lower degree match the drift of online SGD
    scaling: float  # min over mu_i > 0 of d^max(i-1, 1) / mu_i^2: the sample count's order, up to logarithms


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
    """The prediction for `baselines.SphericalSGD`. The activation is by default the link.

    Without `learning_rate` it takes the noise-matched one, D(m) / (4 m d E psi^2) at the start. `depth` above 2
    is for a student that applies the activation depth - 1 times, and alternates over all its readouts.

    It follows the mean drift of the overlap, and gives the drift's coefficients, the samples needed for an overlap of
    0.5, and the trial rate above which the trial step starts to help.

    Args:
        link: As for an `IndexProblem`.
        d: The input dimension.
        rule, trial_rate, learning_rate, activation: As for `baselines.SphericalSGD`.
        depth: The student's layers. Above 2, the update is our own reading of the paper's extension.
        noise_var: The variance of the Gaussian label noise.
    """
    teacher, d, rule = (
        single_index(link, "Spherical SGD"),
        whole("d", d, 5),
        choice("rule", rule, RULES),
    )
    if (activation := activation or teacher.activation) is None:
        raise InputError(f"The link {teacher.name!r} is not an activation, so give the student's.")
    student, trial_rate, start = (
        get_activation(activation),
        positive("trial_rate", trial_rate, or_zero=True),
        d**-0.5,
    )
    if whole("depth", depth, 2, 6) > 2 and rule == "reuse":
        raise InputError("A depth above 2 is for the rules online and alternating.")
    nodes, weights = quadrature(0.08)
    noise, noise_weights = (
        quadrature(0.8, 5.6)
        if positive("noise_var", noise_var, or_zero=True)
        else (np.zeros(1), np.ones(1))
    )
    y = teacher(nodes[:, None])[:, None, None] + np.sqrt(noise_var) * noise

    def psi(z: np.ndarray, trial_rate: float) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            values = update_size(rule, student, y, z[..., None], trial_rate, int(depth))
        if not np.abs(values).max() < 1e140:
            raise InputError("The update overflows. Use a smaller depth, or a bounded activation.")
        return values

    def coefficients(trial_rate: float) -> np.ndarray:
        """mu_i / (i-1)!, with what is only rounding set to 0."""
        basis, values = (
            hermite_polynomials(nodes, _DEGREES.size) * weights,
            psi(nodes, trial_rate) @ noise_weights,
        )
        terms, sizes = (
            np.einsum("ia,ab,ib->i", f(basis[1:]), f(values), f(basis[:-1]), optimize=True)
            for f in (np.positive, np.abs)
        )
        return np.where(np.abs(terms) > 1e-9 * sizes, terms, 0) * np.sqrt(_DEGREES)

    def drift(m: float) -> float:
        z = m * nodes[:, None] + np.sqrt(1 - m * m) * nodes
        values = psi(z, trial_rate * (d - 1) / d if rule == "reuse" else trial_rate) @ noise_weights
        return float(weights @ (values * (nodes[:, None] - m * z)) @ weights)

    if learning_rate is None:
        mean_square = weights @ (psi(nodes, trial_rate) ** 2 @ noise_weights) @ weights
        learning_rate = abs(drift(start)) / (4 * start * d * mean_square)
    else:
        learning_rate = positive("learning_rate", learning_rate)
    points, shares = np.polynomial.legendre.leggauss(16)
    path = start * (HIT / start) ** ((points + 1) / 2)
    speeds = learning_rate * np.array([drift(m) for m in path])
    samples = np.log(HIT / start) / 2 * shares @ (path / speeds) if speeds.min() > 0 else np.inf
    terms = coefficients(0) * start ** (_DEGREES - 1)
    lead = int(np.argmax(terms != 0))

    def excess(log_rate: float) -> float:
        return coefficients(np.exp(log_rate))[:lead] @ start ** np.arange(lead) - terms[lead]

    crossing = (
        next((high for high in range(-18, 4, 3) if excess(high) > 0), None)
        if terms[lead] > 0
        else None
    )
    crossover = (
        None if crossing is None else float(np.exp(brentq(excess, -60, crossing, xtol=1e-6)))
    )
    mu = coefficients(trial_rate) * factorial(_DEGREES - 1)
    scaling = np.min(
        float(d) ** np.maximum(_DEGREES - 1, 1)[mu > 0] / mu[mu > 0] ** 2, initial=np.inf
    )
    return OnlinePrediction(mu, float(learning_rate), float(samples), crossover, float(scaling))
