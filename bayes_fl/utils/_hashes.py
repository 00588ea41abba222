"""Short hashes that tell when settings, files or the values of a user's function have changed.

Stored cells and checkpoints hold them, so a change to any of these makes those look outdated.
"""

import hashlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """Return a hash of JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def bytes_hash(content: bytes) -> str:
    """Return a hash of the bytes."""
    return hashlib.sha256(content).hexdigest()[:12]


def source_hash(value: Any) -> str:
    """Return a hash of the file that defines a class, or an empty text if it has no file."""
    try:
        return bytes_hash(Path(inspect.getfile(value)).read_bytes())
    except (TypeError, OSError):
        return ""


def values_hash(function: Callable[[np.ndarray], np.ndarray], *shape: int) -> str:
    """Return a hash of the function's values at 64 points, to the digits that all machines share.

    `shape` is that of one point.
    """
    points = 4 * np.sin(np.arange(1.0, 1 + 64 * np.prod(shape))).reshape(64, *shape)
    # Adding 0.0 turns -0.0 into 0.0.
    rounded = [f"{round(value, 10) + 0.0:.5e}" for value in function(points).ravel()]
    return bytes_hash(" ".join(rounded).encode())


def fine_hash(values: np.ndarray) -> str:
    """Return a hash of a function's values at the `probes`, which sees changes of about 1e-6.

    Only three sums are rounded. Of thousands of rounded numbers, one would differ between
    processors.
    """
    values = np.nan_to_num(values.ravel())
    scale = np.quantile(np.abs(values), 0.75) or 1.0
    sums = np.sin(np.outer([1, 2], np.arange(values.size)) + 1) @ np.arcsinh(values / scale)
    return bytes_hash((np.round([*sums, np.log(scale)], 7) + 0.0).tobytes())


def probes(*shape: int) -> np.ndarray:
    """Return 1,024 fixed points of this shape in no order. They are densest at 0, and reach 12."""
    uniform = np.arange(1.0, 1 + 1024 * np.prod(shape)) ** 2 * 0.6180339887 % 2 - 1
    return np.sinh(3.2 * uniform).reshape(1024, *shape)
