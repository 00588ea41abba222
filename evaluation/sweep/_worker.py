"""What a worker process does with a cell, on this machine or on a cluster."""

import os
from pathlib import Path

from threadpoolctl import threadpool_limits

from bayes_fl.utils import POOL_SIZE
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import compute

_pinned = False


def compute_pinned(cell: Cell, checkpoint: Path | None = None) -> Outcome:
    """Compute on one thread. Rounding depends on the number of threads, so every executor uses the same."""
    global _pinned
    if not _pinned:
        # The variables reach JAX and the libraries that load later; the limit, those already loaded.
        os.environ.update(dict.fromkeys((POOL_SIZE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU
        threadpool_limits(1)
        _pinned = True
    return compute(cell, checkpoint)
