"""A mean-field network with quartic activation on the sphere, and the floor for kernels on the same problem.

With infinitely many samples and neurons, only each neuron's overlap w with the teacher matters. For the gaps
D_l = s_l E P_l(w) - h_l, the error is D_2^2 + D_4^2, and dw/dt = -(1 - w^2) sum_l s_l D_l P_l'(w).

After Mahankali, HaoChen, Dong, Glasgow and Ma (arXiv:2306.16361).
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import betaincinv

from bayes_fl.studies.links import LinkLike, gegenbauer, get_link, harmonics
from bayes_fl.utils import InputError, positive, whole

NEURON = "gegenbauer:1:1"  # of the mean-field network
_PARTICLES = 4000


@dataclass(frozen=True, eq=False)
class Population:
    """Time is the learning rate times the number of steps. A phase that does not end has None."""

    times: np.ndarray
    gaps: np.ndarray  # (2, time)
    errors: np.ndarray
    plateau_end: float | None  # the error is down by 5%
    fall_end: float | None  # a gap first changes sign; the decay after it is slow


def zonal_coefficients(what: str, spec: LinkLike) -> np.ndarray:
    link = get_link(spec)
    if link.zonal is None:
        raise InputError(f"{what} must be of the form gegenbauer:h2:h4, not {link.name!r}.")
    return np.array(link.zonal)


def kernel_floor(link: LinkLike, n: int, d: int) -> float:
    """The least error of any inner-product kernel, as a mean over teachers: n samples span only n harmonics.

    Args:
        link: A `gegenbauer` link.
        n: The number of samples.
        d: The input dimension.
    """
    missing = np.maximum(0, 1 - whole("n", n) / harmonics(whole("d", d, 2)))
    return float(zonal_coefficients("The link", link) ** 2 @ missing)


def population_dynamics(
    link: LinkLike, d: int, time: float = 60.0, *, neuron: str = NEURON
) -> Population:
    """The limit of `baselines.MeanField` for many samples and neurons and a small learning rate.

    It also gives the times at which the first plateau and the fast fall end.

    Args:
        link: A `gegenbauer` link.
        d: The input dimension.
        time: The learning rate times the number of steps.
        neuron: As for `baselines.MeanField`.
    """
    target, own = zonal_coefficients("The link", link), zonal_coefficients("neuron", neuron)
    size = float(whole("d", d, 2))

    def gaps(w: np.ndarray) -> np.ndarray:
        return own * np.mean(gegenbauer(w, size), axis=1) - target

    def velocity(_: float, w: np.ndarray) -> np.ndarray:
        slopes = (
            2 * size / (size - 1) + 0 * w,
            4 * (size + 2) * ((size + 4) * w**2 - 3) / (size**2 - 1),
        )
        return -(1 - w**2) * w * (own * gaps(w) @ slopes)

    start = np.sqrt(betaincinv(0.5, (size - 1) / 2, (np.arange(_PARTICLES) + 0.5) / _PARTICLES))
    events = [
        lambda _, w: gaps(w) @ gaps(w) - 0.95 * gaps(start) @ gaps(start),
        lambda _, w: np.prod(gaps(w)[target != 0]),
    ]
    times = np.linspace(0, positive("time", time), 601)
    solved = solve_ivp(
        velocity, (0, time), start, t_eval=times, events=events, rtol=1e-8, atol=1e-12
    )
    path = np.transpose([gaps(w) for w in solved.y.T])
    plateau_end, fall_end = (float(found[0]) if found.size else None for found in solved.t_events)
    return Population(times, path, np.sum(path**2, axis=0), plateau_end, fall_end)
