"""Ridge regression after one first-layer step of size n^exponent: its spikes and limiting errors.

The step adds to the random features a spike for each power of u = x . b, where b = X^T y / n. The
errors follow from three numbers (K, q1, q2) of the random features alone. With c_1 the activation's
linear coefficient and c the variance of the rest,

    K (ridge + c_1^2 q2 + c q1) = width / n,
    q2 = q1 / (1 + K c_1^2 q1 n / d),
    q1 (1 + K c) + K c_1^2 q2 = 1.

After Moniri, Lee, Hassani and Dobriban (arXiv:2310.07891).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayes_fl.model import ActivationLike, get_activation
from bayes_fl.numerics import hermite_coefficients
from bayes_fl.studies.links import LinkLike, single_index
from bayes_fl.utils import InputError, flag, positive, whole


@dataclass(frozen=True, kw_only=True)
class GiantStepSettings:
    """What the student shares with its theory, so that by default both describe one run."""

    width: int = 400
    ridge: float = 0.01
    activation: str = "relu"


@dataclass(frozen=True, eq=False)
class GiantStepLimits:
    """What `giant_step_limits` returns.

    Attributes:
        alignment: The squared cosine of b = X^T y / n with the teacher.
        train_losses: The training losses with 0, 1 and 2 spikes, including the penalty.
        errors: Their errors on fresh samples, without the label noise.
        linear_error: The error of the best linear predictor.
    """

    alignment: float
    train_losses: np.ndarray
    errors: np.ndarray
    linear_error: float


def spike_threshold(degree: int) -> float:
    """Return the exponent above which the power u^degree stands out.

    Args:
        degree: The degree of the polynomial feature.
    """
    return (whole("degree", degree) - 1) / (2 * degree)


def spike_count(exponent: float, activation: ActivationLike = GiantStepSettings.activation) -> int:
    """Return the number of spikes as n grows, for an exponent below 1/2.

    A degree that the activation lacks has none.

    Args:
        exponent: The step has the size n^exponent.
        activation: A built-in name, a `package.module:function` path or a JAX function.
    """
    if positive("exponent", exponent, or_zero=True) >= 0.5:
        raise InputError(
            f"The spikes can be counted only for an exponent below 0.5, not {exponent!r}."
        )
    c = get_activation(activation).hermite
    present = np.flatnonzero(np.abs(c[1:]) > 1e-6 * np.linalg.norm(c)) + 1
    return sum(spike_threshold(int(degree)) < exponent for degree in present) if 1 in present else 0


def giant_step_limits(
    link: LinkLike,
    n: int,
    d: int,
    width: int,
    *,
    ridge: float = GiantStepSettings.ridge,
    noise_var: float = 0.0,
    activation: ActivationLike = GiantStepSettings.activation,
    intercept: bool = False,
) -> GiantStepLimits:
    """Return the training loss and the error with 0, 1 and 2 spikes, and the best linear error.

    The link must have mean 0. There are n samples for the step and n more for the ridge.

    Args:
        link: As for an `IndexProblem`.
        n: The samples of each stage.
        d: The input dimension.
        width, ridge, activation: As for `baselines.GiantStep`.
        noise_var: The variance of the Gaussian label noise.
        intercept: Whether the readouts are fitted with an intercept.
    """
    n = whole("n", n)
    d = whole("d", d)
    width = whole("width", width)
    ridge = positive("ridge", ridge)
    teacher = single_index(link, "The giant step")
    c = get_activation(activation).hermite
    # The link's power in each degree.
    t = hermite_coefficients(lambda z: teacher(z[..., None]), np.ones(()), 0.004) ** 2
    if t[0] > 1e-9 * t.sum() or t[1] < 1e-9 * t.sum() or c[1] ** 2 < 1e-9 * c @ c:
        raise InputError(
            "The limits need a link of mean 0, and a linear part in both the link and the "
            "activation."
        )
    label_power = t.sum() + positive("noise_var", noise_var, or_zero=True)
    alignment = t[1] / (t[1] + label_power * d / n)
    # Without an intercept the second spike is u^2, which holds only 2/3 of the power of He_2(u).
    spike_share = 1 if flag("intercept", intercept) else 2 / 3
    quadratic = spike_share * t[2] if c[2] ** 2 > 1e-12 * c @ c else 0
    linear = c[1] ** 2
    rest = c[2:] @ c[2:]

    def traces(K: float) -> tuple[float, float]:
        """Return q1 and q2."""

        def q2_at(q1: float) -> float:
            return q1 / (1 + K * linear * q1 * n / d)

        q1 = brentq(lambda q1: q1 * (1 + K * rest) + K * linear * q2_at(q1) - 1, 0, 1, xtol=1e-300)
        return q1, q2_at(q1)

    def losses(ridge: float) -> tuple[np.ndarray, float]:
        """Return the training losses with 0, 1 and 2 spikes, and q1."""

        def surplus(K: float) -> float:
            q1, q2 = traces(K)
            return K * (ridge + rest * q1 + linear * q2) - width / n

        q1, q2 = traces(brentq(surplus, 0, width / n / ridge, xtol=1e-300))
        gains = [0, t[1] * alignment * q2, quadratic * alignment**2 * q1]
        return t[1] * q2 + (label_power - t[1]) * q1 - np.cumsum(gains), q1

    train_losses, q1 = losses(ridge)
    penalties = (losses(ridge * 1.0001)[0] - losses(ridge * 0.9999)[0]) / 0.0002  # d/d log ridge
    return GiantStepLimits(
        alignment=float(alignment),
        train_losses=train_losses,
        errors=(train_losses - penalties) / q1**2 - noise_var,
        linear_error=float(t[2:].sum()),
    )
