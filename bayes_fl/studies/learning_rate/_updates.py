"""The three rules of spherical SGD, w <- normalise(w + step psi P x), where P projects out w.

After Tsiolis, Mousavi-Hosseini and Erdogdu (arXiv:2510.21020).
"""

from bayes_fl.model import Activation
from bayes_fl.numerics import Array

RULES = ("online", "alternating", "reuse")


def update_size(
    rule: str, activation: Activation, y: Array, z: Array, trial_rate: Array, depth: int = 2
) -> Array:
    """psi, for the label y and z = w . x.

    `trial_rate` is the size of the trial step: that of the readouts for `alternating`, and that of w times |P x|^2
    for `reuse`. A student of `depth` layers applies the activation depth - 1 times, each with a readout of 1.
    """
    if rule == "reuse":
        return y * activation.derivative(z + trial_rate * y * activation.derivative(z))
    layers = [z]
    for _ in range(depth - 1):
        layers.append(activation(layers[-1]))
    psi, above = y, 1.0
    for before, after in zip(layers[-2::-1], layers[:0:-1], strict=True):
        slope = activation.derivative(before)
        psi = psi * slope * (1 + trial_rate * y * above * after if rule == "alternating" else 1)
        above = above * slope
    return psi
