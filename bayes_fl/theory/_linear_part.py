"""The cost of learning the activation's linear part, which the fixed point leaves out. The derivation is our own.

That part measures u = sum_i v_i w_i as ridge regression does, against the noise T = D + e + cost. Along an
eigenvector of the inputs' covariance with the eigenvalue l, the nonlinear part alone leaves row i the variance
s_i = 1 / (1 + h_i l), which is 1 - q_i for white inputs. So u has the variance V = sum_i v_i^2 s_i, of which the share

    rho = 1 / (1 + (n/d) c_1^2 l V / T)

remains, at the price c_1^2 l V rho. Knowing u also sharpens the learned rows. To first order that gives back the share
sum_i v_i^2 s_i (1 - s_i) / V of the price, and so all of it once every feature is well learned.
"""

import numpy as np

from bayes_fl.theory._spectrum import Spectrum


def linear_cost(
    slope: float,
    n_over_d: float,
    spectrum: Spectrum,
    readouts: np.ndarray,
    gains: np.ndarray,
    noise: float,
) -> float:
    """Between 0 and `slope` squared. `gains` are the h_i, and `noise` is D + e.

    With an unlearned tail and large n it tends to (D + e) d/n.
    """
    from scipy.optimize import brentq

    variances = (1 / (1 + gains * value) for value in spectrum.values)
    moments = np.array([(readouts**2 @ s, readouts**2 @ s**2) for s in variances])
    power, kept = slope**2 * np.array(spectrum.values) * moments.T
    if (most := kept @ spectrum.shares) < 1e-20 * noise:
        return 0.0

    def surplus(cost: float) -> float:
        return (kept / (1 + n_over_d * power / (noise + cost))) @ spectrum.shares - cost

    return float(brentq(surplus, 0, 2 * most, xtol=1e-300, rtol=1e-13, maxiter=500))
