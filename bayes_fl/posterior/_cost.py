"""The memory that a sampling run will take, for refusals and dry runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_fl.posterior._options import Options


def sampling_memory(d: int, k: int, n: int, settings: Mapping[str, Any]) -> float:
    """Peak bytes for the data twice, the reservoir of draws, and the k x k matrices of scoring."""
    size = np.dtype(settings.get("dtype", Options.dtype)).itemsize
    per_chain = 300.0 * k * d * size + 300.0 * k**2
    return n * (d + 8.0) * (4 + size) + settings.get("chains", Options.chains) * per_chain
