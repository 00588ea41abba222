"""A mean-field network with a quartic activation on the sphere, and the floor for kernels there.

With infinitely many samples and neurons, only each neuron's overlap w with the teacher matters. Let
s_l and h_l be the neuron's and the teacher's coefficients of the Gegenbauer polynomial P_l. For the
gaps D_l = s_l E P_l(w) - h_l, the error is D_2^2 + D_4^2, and

    dw/dt = -(1 - w^2) sum_l s_l D_l P_l'(w).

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
class PopulationDynamics:
    """What `population_dynamics` returns.

    Attributes:
        times: The learning rate times the number of steps.
        gaps: The network's coefficients of P_2 and P_4 less the teacher's, with the shape (2,
            time).
        errors: The error at each time.
        plateau_end: The time at which the error is down by 5%, or None if it never is.
        fall_end: The time at which a gap first changes sign, or None. The decay after it is slow.
    """

    times: np.ndarray
    gaps: np.ndarray
    errors: np.ndarray
    plateau_end: float | None
    fall_end: float | None


def zonal_coefficients(what: str, spec: LinkLike) -> np.ndarray:
    """Return the coefficients of P_2 and P_4 in a `gegenbauer` link."""
    link = get_link(spec)
    if link.zonal is None:
        raise InputError(f"{what} must be of the form gegenbauer:h2:h4, not {link.name!r}.")
    return np.array(link.zonal)


def kernel_floor(link: LinkLike, n: int, d: int) -> float:
    """Return the least error of any inner-product kernel, as a mean over teachers.

    It is above 0 since n samples span only n harmonics.

    Args:
        link: A `gegenbauer` link.
        n: The number of samples.
        d: The input dimension.
    """
    missing = np.maximum(0, 1 - whole("n", n) / harmonics(whole("d", d, 2)))
    return float(zonal_coefficients("The link", link) ** 2 @ missing)


def population_dynamics(
    link: LinkLike, d: int, time: float = 60.0, *, neuron: str = NEURON
) -> PopulationDynamics:
    """Return the limit of `baselines.MeanField` for many samples and neurons and small steps.

    It also gives the times at which the first plateau and the fast fall end.

    Args:
        link: A `gegenbauer` link.
        d: The input dimension.
        time: The learning rate times the number of steps.
        neuron: As for `baselines.MeanField`.
    """
    target = zonal_coefficients("The link", link)
    own = zonal_coefficients("neuron", neuron)
    size = float(whole("d", d, 2))
    quantiles = (np.arange(_PARTICLES) + 0.5) / _PARTICLES
    start = np.sqrt(betaincinv(0.5, (size - 1) / 2, quantiles))  # |w| of a random neuron

    def gaps(w: np.ndarray) -> np.ndarray:
        return own * np.mean(gegenbauer(w, size), axis=1) - target

    def velocity(_: float, w: np.ndarray) -> np.ndarray:
        second = np.full_like(w, 2 * size / (size - 1))  # P_2'(w) / w
        fourth = 4 * (size + 2) * ((size + 4) * w**2 - 3) / (size**2 - 1)
        return -(1 - w**2) * w * (own * gaps(w) @ [second, fourth])

    def plateau_ends(_: float, w: np.ndarray) -> float:
        return np.sum(gaps(w) ** 2) - 0.95 * np.sum(gaps(start) ** 2)

    def fall_ends(_: float, w: np.ndarray) -> float:
        return np.prod(gaps(w)[target != 0])

    times = np.linspace(0, positive("time", time), 601)
    events = [plateau_ends, fall_ends]
    solved = solve_ivp(
        velocity, (0, time), start, t_eval=times, events=events, rtol=1e-8, atol=1e-12
    )
    path = np.transpose([gaps(w) for w in solved.y.T])
    plateau_end, fall_end = (float(found[0]) if found.size else None for found in solved.t_events)
    return PopulationDynamics(times, path, np.sum(path**2, axis=0), plateau_end, fall_end)
