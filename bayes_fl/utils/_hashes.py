"""Short hashes that tell when settings, files or the values of a user's function have changed."""

import hashlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def bytes_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def values_hash(function: Callable[[np.ndarray], np.ndarray], *shape: int) -> str:
    """Of a function's values at fixed points, to few enough digits that all machines agree. Stored files hold it."""
    points = 4 * np.sin(np.arange(1.0, 1 + 64 * np.prod(shape))).reshape(64, *shape)
    return bytes_hash(
        " ".join(f"{round(value, 10) + 0.0:.5e}" for value in function(points).ravel()).encode()
    )


def source_hash(value: Any) -> str:
    """Of the file that defines a class; empty if it has none."""
    try:
        return bytes_hash(Path(inspect.getfile(value)).read_bytes())
    except (TypeError, OSError):
        return ""


def fine_hash(values: np.ndarray) -> str:
    """Of a function's values at the `probes`. It sees changes of about 1e-6 that the stored `values_hash` misses.

    Only three sums are rounded. Of thousands of rounded numbers, one would differ between processors.
    """
    values = np.nan_to_num(values.ravel())
    scale = np.quantile(np.abs(values), 0.75) or 1.0
    sums = np.sin(np.outer([1, 2], np.arange(values.size)) + 1) @ np.arcsinh(values / scale)
    return bytes_hash((np.round([*sums, np.log(scale)], 7) + 0.0).tobytes())


def probes(*shape: int) -> np.ndarray:
    """1,024 fixed points in no order, which are densest near 0 and reach 12."""
    uniform = np.arange(1.0, 1 + 1024 * np.prod(shape)) ** 2 * 0.6180339887 % 2 - 1
    return np.sinh(3.2 * uniform).reshape(1024, *shape)
