"""Ridge regression after one first-layer step of size n^exponent: its spikes and its limiting errors.

The step adds to the random features a spike for each power of u = x . b, where b = X^T y / n. The errors follow
from three numbers (K, q1, q2) of the random features alone, with c_1 the activation's linear coefficient and
c the variance of the rest:

    K (ridge + c_1^2 q2 + c q1) = width / n,   q2 = q1 / (1 + K c_1^2 q1 n / d),   q1 (1 + K c) + K c_1^2 q2 = 1.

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
    """The student shares these with its theory, so that by default the two describe the same run."""

    width: int = 400
    ridge: float = 0.01
    activation: str = "relu"


@dataclass(frozen=True, eq=False)
class GiantStepLimits:
    alignment: float  # the squared cosine of b with the teacher
    train_losses: np.ndarray  # with 0, 1 and 2 spikes; the penalty is included
    errors: np.ndarray  # on fresh samples, without the label noise
    linear_error: float  # of the best linear predictor


def spike_threshold(degree: int) -> float:
    """The exponent above which the power u^degree stands out.

    Args:
        degree: Of the polynomial feature.
    """
    return (whole("degree", degree) - 1) / (2 * degree)


def spike_count(exponent: float, activation: ActivationLike = GiantStepSettings.activation) -> int:
    """The spikes as n grows, for an exponent below 1/2. A degree that the activation lacks has none.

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
    """For a link of mean 0, with n samples for the step and n more for the ridge.

    It gives the training loss and the error with 0, 1 and 2 spikes, and those of the best linear predictor.

    Args:
        link: As for an `IndexProblem`.
        n: The samples of each stage.
        d: The input dimension.
        width, ridge, activation: As for `baselines.GiantStep`.
        noise_var: The variance of the Gaussian label noise.
        intercept: Whether the readouts are fitted with an intercept.
    """
    n, d, width, ridge = (
        whole("n", n),
        whole("d", d),
        whole("width", width),
        positive("ridge", ridge),
    )
    teacher, c = single_index(link, "The giant step"), get_activation(activation).hermite
    t = hermite_coefficients(lambda z: teacher(z[..., None]), np.ones(()), 0.004) ** 2
    if t[0] > 1e-9 * t.sum() or t[1] < 1e-9 * t.sum() or c[1] ** 2 < 1e-9 * c @ c:
        raise InputError(
            "The limits need a link of mean 0, and a linear part in both the link and the activation."
        )
    linear, rest, power = (
        c[1] ** 2,
        c[2:] @ c[2:],
        t.sum() + positive("noise_var", noise_var, or_zero=True),
    )
    quadratic = t[2] * (
        c[2] ** 2 > 1e-12 * c @ c
    )  # what a second spike can fit, if the activation gives one
    alignment = t[1] / (t[1] + power * d / n)

    def losses(ridge: float) -> tuple[np.ndarray, float]:
        def traces(K: float) -> tuple[float, float]:
            def second(q1: float) -> float:
                return q1 / (1 + K * linear * q1 * n / d)

            q1 = brentq(
                lambda q1: q1 * (1 + K * rest) + K * linear * second(q1) - 1, 0, 1, xtol=1e-300
            )
            return q1, second(q1)

        most = width / n / ridge
        q1, q2 = traces(
            brentq(
                lambda K: K * (ridge + np.dot((rest, linear), traces(K))) - width / n,
                0,
                most,
                xtol=1e-300,
            )
        )
        # Without an intercept the second spike is u^2, which holds only 2/3 of the power of He_2(u).
        gains = (
            0,
            t[1] * alignment * q2,
            (1 if flag("intercept", intercept) else 2 / 3) * quadratic * alignment**2 * q1,
        )
        return t[1] * q2 + (power - t[1]) * q1 - np.cumsum(gains), q1

    train, q1 = losses(ridge)
    slope = (losses(ridge * 1.0001)[0] - losses(ridge * 0.9999)[0]) / 0.0002
    return GiantStepLimits(
        float(alignment), train, (train - slope) / q1**2 - noise_var, float(t[2:].sum())
    )
