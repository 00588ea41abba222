"""What code on NumPy and code on JAX share."""

from typing import Any

import numpy as np

Array = Any  # a NumPy or a JAX array
BLOCK = 1024  # samples whose activations fit in a core's cache


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to norm 1; zero rows stay zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
