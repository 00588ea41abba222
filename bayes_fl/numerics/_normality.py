"""Whether some inputs could be from N(0, I), which is what an exact error assumes."""

import numpy as np

_ROWS = 1000  # enough to see a tenth in scale, in a few milliseconds


def departure_from_normal(X: np.ndarray) -> str:
    """How the rows of X clearly differ from N(0, I), as a clause; empty if they do not.

    The covariance is judged by the unbiased estimate of tr (C - I)^2 / d, whose standard deviation under N(0, I) is
    about 2 / rows at any d (Chen, Zhang and Zhong, 2010).
    """
    x = np.asarray(X[:: -(-len(X) // _ROWS)], dtype=float)
    (m, d), mean = x.shape, x.mean(axis=0)
    with np.errstate(all="ignore"):
        norms, small = np.sum(x * x, axis=1), x.T @ x if d < m else x @ x.T
        off = (
            (np.sum(small**2) - norms @ norms) / max(1, m * (m - 1)) / d - 2 * norms.mean() / d + 1
        )
        if not mean @ mean < 0.05 + (d + 20 + 8 * np.sqrt(2 * d)) / m:
            return "the training inputs are not centred"
        if not off < 0.01 + 30 / m + 1000 / m**2:
            return "the training inputs are correlated or not of unit variance"
        if m > 30 and abs(np.mean(x**4) / np.mean(x**2) ** 2 - 3) > 0.3 + 10 * np.sqrt(24 / x.size):
            return "the training inputs are not normal"
    return ""
