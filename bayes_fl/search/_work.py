"""Counting the work of a search."""

import math
from dataclasses import dataclass


@dataclass
class Work:
    """Passes over the data by all chains together, and the floating-point operations of their matrix products."""

    data_size: int  # n d
    passes: int = 0
    flops: float = 0.0
    limit: float = math.inf  # in passes

    def add(self, passes: int, units: int) -> None:
        self.passes += passes
        self.flops += 4.0 * passes * self.data_size * units

    @property
    def is_spent(self) -> bool:
        return self.passes >= self.limit
