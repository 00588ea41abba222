"""The number of samples at which each feature is learned.

With x = log((n/d) / (D + e)), every fixed point lies on the curve

    n/d = D e^x + sum_i snr_i (g(1) - g(q_i)),    log snr_i = x + log v_i^2.

It doubles back wherever fixed points coexist. Choosing the highest free entropy is Maxwell's equal-area
construction in x, which is the isotonic regression of the curve. Feature i is learned at the height of
the flat piece that covers its threshold.

The fixed points are those of Nguyen and Barbier (arXiv:2605.10395); this way to find their transitions is our own.
"""

import numpy as np

from bayes_fl.theory._channel import Branch

_STEP = 1e-4  # in x, and so about the relative precision of the result
MAX_SPAN = 60.0  # features this much weaker in log v^2 than the first need over 1e26 d samples


def learning_ratios(branch: Branch, log_weights: np.ndarray, noise_var: float) -> np.ndarray:
    """n/d at each feature's transition, for decreasing `log_weights`; infinite past the span above."""
    from scipy.optimize import isotonic_regression

    thresholds = branch.log_snr[0] - log_weights
    reached = thresholds <= thresholds[0] + MAX_SPAN
    thresholds = thresholds[reached]
    margin = np.log1p(branch.power / noise_var) + 0.01  # no flat piece is longer, since 0 <= e <= g(1)
    origin = thresholds[0] - margin
    x = origin + _STEP * np.arange(int((thresholds[-1] + margin - origin) / _STEP) + 2)

    # The sum over features is a convolution of one feature's term with the thresholds' histogram.
    place = np.rint((thresholds - origin) / _STEP).astype(int)
    log_snr = branch.log_snr[0] + _STEP * (np.arange(-x.size, x.size) + 0.5)
    term = np.exp(log_snr + branch.log_error(log_snr))
    size = 1 << (2 * x.size).bit_length()
    total = np.fft.irfft(np.fft.rfft(np.bincount(place), size) * np.fft.rfft(term, size), size)
    curve = noise_var * np.exp(x + _STEP / 2) + total[x.size : 2 * x.size]

    flattened = isotonic_regression(curve).x
    ratios = np.full(log_weights.size, np.inf)
    ratios[reached] = (flattened[place - 1] + flattened[place]) / 2
    return ratios
