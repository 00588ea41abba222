"""What a run keeps of its draws, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Trace:
    """Arrays of shape (chain, draw, ...) for every `stride`-th draw.

    When they outgrow `capacity`, every other draw is dropped and the stride doubles.
    """

    capacity: int
    stride: int = 1
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def wants(self, numbers: np.ndarray) -> np.ndarray:
        return numbers % self.stride == 0

    def extend(self, numbers: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
        """Add the draws with these `numbers`, all of which the trace `wants`."""
        self.numbers = np.append(self.numbers, numbers)
        for name, values in arrays.items():
            self.arrays[name] = np.concatenate(
                [self.arrays.get(name, values[:, :0]), values], axis=1
            )
        while self.numbers.size > self.capacity:
            self.stride *= 2
            self._keep(self.wants(self.numbers))

    def discard_before(self, number: int) -> None:
        """Drop the burn-in. The latest draw stays in any case, so that there is always a result."""
        self._keep(
            slice(min(int(np.searchsorted(self.numbers, number)), self.numbers.size - 1), None)
        )

    def _keep(self, chosen: np.ndarray | slice) -> None:
        self.numbers = self.numbers[chosen]
        self.arrays = {name: values[:, chosen] for name, values in self.arrays.items()}
