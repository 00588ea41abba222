"""An approximate model without the features that are far below threshold."""

import numpy as np

from bayes_fl.model import KnownModel
from bayes_fl.theory import Theory


def without_tail(model: KnownModel, theory: Theory) -> KnownModel:
    """Replace the features far below threshold by Gaussian noise, a constant and one linear unit."""
    assert theory.spinodal is not None  # the options allow this only for c_2 = 0
    near = max(theory.k_spinodal, int(np.sum(theory.snr > theory.spinodal / 2)), 1)
    kept = -(-near // 8) * 8  # few distinct shapes in a sweep, so few compilations
    if kept >= model.features:
        return model
    c, head, tail = model.activation.hermite, model.readouts[:kept], model.readouts[kept:]
    dropped = float(np.sum(c[3:] ** 2) * np.sum(tail**2))
    # Under the prior, sum_tail v_i c_1 w_i is c_1 |v_tail| times a single row.
    readouts = np.append(head, c[1] * np.linalg.norm(tail))
    return KnownModel(
        model.activation,
        readouts,
        model.noise_var + dropped,
        float(c[0] * tail.sum()),
        True,
        dropped,
    )
