"""The exponents of a link that set what SGD needs (Tsiolis, Mousavi-Hosseini and Erdogdu, arXiv:2510.21020)."""

from typing import NamedTuple

import numpy as np

from bayes_fl.numerics import hermite_polynomials, quadrature
from bayes_fl.studies.links import (
    NEGLIGIBLE,
    LinkLike,
    bin_labels,
    get_link,
    index_nodes,
    single_index,
)

_MAX_EXPONENT = 12


class Exponents(NamedTuple):
    """Each is None if it exceeds 12."""

    information: int | None  # the least l >= 1 with E[f(z) He_l(z)] != 0
    of_square: int | None  # the same for f^2, which governs alternating SGD
    generative: int | None  # the least l >= 1 with E[He_l(z) | y] not always 0


def link_exponents(link: LinkLike) -> Exponents:
    """The information and generative exponents of a link of one index.

    The information exponent is the lowest degree, from 1 up, in the link's Hermite expansion. The second number is that
    of the link's square, and the generative exponent is the lowest that any function of the label has.

    Args:
        link: As for an `IndexProblem`.
    """
    z, weights = index_nodes(1)
    y, basis = single_index(link, "An exponent")(z), hermite_polynomials(z[:, 0], _MAX_EXPONENT)[1:]
    mass, _, means = bin_labels(y, weights, basis, 0.0, np.linspace(0, 1, 41)[1:-1])
    nodes, wide = quadrature(0.001)  # high degrees need the far tails
    f, weighted = (
        get_link(link)(nodes[:, None]),
        hermite_polynomials(nodes, _MAX_EXPONENT)[1:] * wide,
    )

    def least(present: np.ndarray) -> int | None:
        return int(present.argmax()) + 1 if present.any() else None

    first, square = (least((weighted @ g) ** 2 > 1e-11 * (wide @ g**2)) for g in (f, f**2))
    return Exponents(first, square, least(means**2 @ mass > NEGLIGIBLE / 100))
