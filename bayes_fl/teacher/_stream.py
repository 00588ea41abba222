"""A problem's samples in their order, of which only a block is held at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_fl.numerics import BLOCK
from bayes_fl.utils import require_memory

Batch = tuple[np.ndarray, np.ndarray]


class Stream(Iterator[Batch]):
    """Yields (X, y), with a shorter last batch if need be.

    Samples are made in whole blocks whatever the batches are, since the rounding of a matrix product depends on its
    shape. `make_block` is given a block's number, and takes its random numbers from the `generators`.
    """

    def __init__(
        self,
        make_block: Callable[[int], Batch],
        generators: list[np.random.Generator],
        n: int,
        d: int,
        size: int,
    ) -> None:
        self._make_block = make_block
        self._generators = generators
        self._n, self._d, self._size = n, d, size
        self.seen = 0
        self._load_block()

    def __next__(self) -> Batch:
        if self.seen == self._n:
            raise StopIteration
        return self.take(self._size)

    def take(self, count: int) -> Batch:
        """The next so many samples, or all that are left."""
        count = min(count, self._n - self.seen)
        if count * self._d > 10**7:  # asking the system takes longer than a small batch does
            require_memory(
                f"The data for n = {count:,} and d = {self._d:,}", count * (4.0 * self._d + 24)
            )
        X = np.empty((count, self._d), np.float32)
        y = np.empty(count)
        filled = 0
        while filled < count:
            first = self.seen % BLOCK
            size = min(count - filled, BLOCK - first)
            X[filled : filled + size] = self._X[first : first + size]
            y[filled : filled + size] = self._y[first : first + size]
            filled += size
            self.seen += size
            if self.seen % BLOCK == 0 and self.seen < self._n:
                self._load_block()
        return X, y

    @property
    def position(self) -> dict[str, Any]:
        """JSON values, from which `seek` goes on without drawing the earlier samples again."""
        return {"seen": self.seen, "states": self._states}

    def seek(self, position: dict[str, Any]) -> None:
        for generator, state in zip(self._generators, position["states"], strict=True):
            generator.bit_generator.state = state
        self.seen = position["seen"]
        if self.seen < self._n:
            self._load_block()

    def _load_block(self) -> None:
        self._states = [generator.bit_generator.state for generator in self._generators]
        self._X, self._y = self._make_block(self.seen // BLOCK)
