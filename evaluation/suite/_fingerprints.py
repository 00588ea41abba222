"""Telling whether a seed still gives the data for which an optimum was computed.

NumPy does not promise that a seed gives the same numbers in a later release, and linear algebra
differs between machines in the last digits. The first must be caught, and the second must not be,
which rules out a hash.
"""

import numpy as np

# Rounding to float32 moves a fingerprint by about 1e-7. One new value among the paper's 12 million
# moves it by 3e-4.
_TOLERANCE = 1e-5
_GOLDEN = (np.sqrt(5) - 1) / 2
_ROWS_AT_ONCE = 4096


def fingerprint(values: np.ndarray) -> list[float]:
    """Return three numbers that identify an array, and that rounding hardly moves.

    Two are the real and imaginary parts of a sum that turns each entry by an angle of its own. The
    angles come from no random generator, and the sum is of order 1 for random entries. The third
    number is the root mean square.
    """
    table = values.reshape(len(values), -1)
    across = _turns(table.shape[1], np.sqrt(2))
    blocks = [table[first : first + _ROWS_AT_ONCE] for first in range(0, len(table), _ROWS_AT_ONCE)]
    row_sums = [block @ across.real + 1j * (block @ across.imag) for block in blocks]
    norm = np.sqrt(sum(np.sum(np.square(block, dtype=float)) for block in blocks))
    total = _turns(len(table), _GOLDEN) @ np.concatenate(row_sums) / norm
    return [round(float(part), 9) for part in (total.real, total.imag, norm / np.sqrt(table.size))]


def has_fingerprint(values: np.ndarray, expected: list[float]) -> bool:
    return np.allclose(fingerprint(values), expected, rtol=0, atol=_TOLERANCE)


def _turns(count: int, irrational: float) -> np.ndarray:
    return np.exp(2j * np.pi * irrational * np.arange(1, count + 1))
