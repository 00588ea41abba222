"""The cost of learning the activation's linear part, which the fixed point leaves out. The derivation is our own.

That part measures u = sum_i v_i w_i as ridge regression does, against the noise T = D + e + cost. The nonlinear part
alone leaves u the variance V = sum_i v_i^2 (1 - q_i), of which the share

    rho = 1 / (1 + (n/d) c_1^2 V / T)

remains, at the price c_1^2 V rho. Knowing u also sharpens the learned rows. To first order that gives back the share
sum_i q_i v_i^2 (1 - q_i) / V of the price, and so all of it once every feature is well learned.
"""

import numpy as np


def linear_cost(slope: float, readouts: np.ndarray, overlaps: np.ndarray, noise: float, n_over_d: float) -> float:
    """Between 0 and `slope` squared. `noise` is D + e. With an unlearned tail and large n it tends to (D + e) d/n."""
    variances = readouts**2 * (1 - overlaps)
    power = slope**2 * variances.sum()
    if power < 1e-20 * noise:
        return 0.0
    kept = variances @ (1 - overlaps) / variances.sum()
    # cost (T + (n/d) power) = kept power T is a quadratic equation; each form of its root is stable on one side.
    b, c = noise + (n_over_d - kept) * power, kept * power * noise
    root = np.sqrt(b * b + 4 * c)
    return float(2 * c / (b + root) if b > 0 else (root - b) / 2)
