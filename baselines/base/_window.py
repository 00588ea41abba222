"""The scales of a stream, whose first samples may be few, constant or unlike the rest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from baselines.base._scales import Scales, label_scales
from bayes_fl.likelihood import Likelihood

_MOST_SAMPLES = 2048  # that a window holds
_ENOUGH_SAMPLES = 256  # to judge scales by, however long the stream has been
# Scales stay while the window's are within these multiples of them. The upper one is wider, since
# one large label can raise a heavy-tailed sample's spread that much.
_SMALLEST = 1 / 2
_LARGEST = 3.0
_LARGEST_MEDIAN = 1.5  # of the samples' sizes, which is at most sqrt(2) under their own scale
_FARTHEST_CENTRE = 0.4  # in units of the labels' spread


class Window(NamedTuple):
    """An even sample of the later half of a stream, so that any beginning is forgotten in time.

    Attributes:
        seen: The length of the stream so far.
        places: Each kept sample's index in the stream.
        sizes: The root mean square of its inputs.
        labels: Its label.
    """

    seen: int = 0
    places: np.ndarray = np.empty(0, int)
    sizes: np.ndarray = np.empty(0)
    labels: np.ndarray = np.empty(0)

    @staticmethod
    def of_data(X: np.ndarray, y: np.ndarray) -> "Window":
        """Return the window of a stream that began with these samples in a random order."""
        stride = _stride(len(y))
        places = np.arange(0, len(y), stride)
        rows = np.random.default_rng(0).choice(len(y), len(places), replace=False)
        return Window(seen=len(y), places=places, sizes=_sizes(X[rows]), labels=y[rows])

    def extended(self, X: np.ndarray, y: np.ndarray) -> "Window":
        """Return the window after these samples. It reaches back at least to the first of them."""
        seen = self.seen + len(y)
        first = min(self.seen, seen // 2)
        stride = _stride(seen - first)
        new = np.arange(-self.seen % stride, len(y), stride)
        kept = (self.places >= first) & (self.places % stride == 0)
        return Window(
            seen=seen,
            places=np.concatenate([self.places[kept], self.seen + new]),
            sizes=np.concatenate([self.sizes[kept], _sizes(X[new])]),
            labels=np.concatenate([self.labels[kept].reshape(-1, *y.shape[1:]), y[new]]),
        )

    def revised(self, scales: Scales, likelihood: Likelihood, latest: int) -> Scales:
        """Return these scales if they suit the window, and otherwise the window's own.

        The `latest` samples are those about to be trained on.
        """
        if len(self.places) < min(self.seen // 2, _ENOUGH_SAMPLES):
            return scales
        scales = replace(scales, inputs=self._input_scale(scales.inputs, latest))
        centre, spread = label_scales(self.labels, likelihood)
        if not np.ptp(self.labels, axis=0).any():  # any spread is then rounding
            spread = scales.labels
        is_centred = np.abs(np.subtract(centre, scales.centre)).max() <= _FARTHEST_CENTRE * spread
        is_typical = np.median(np.abs(self.labels - centre)) <= _LARGEST_MEDIAN * scales.labels
        if is_centred and is_typical and _SMALLEST <= spread / scales.labels <= _LARGEST:
            return scales
        return replace(scales, labels=spread, centre=centre)

    def _input_scale(self, current: float, latest: int) -> float:
        """Return the scale for the inputs. A stray row in a batch does not raise it."""
        found = float(np.sqrt(np.mean(self.sizes**2)))
        is_latest = self.places >= min(self.seen - latest, self.places[-1])
        newest = float(np.median(self.sizes[is_latest]))
        if min(found, newest) > _LARGEST * current:
            return max(found, newest)
        has_shrunk = 0 < found < _SMALLEST * current
        has_grown = np.median(self.sizes) > _LARGEST_MEDIAN * current
        return found if has_shrunk or has_grown else current


def _stride(length: int) -> int:
    """Return the least power of 2 that thins a stretch of this length to fit in a window."""
    return 1 << int((length - 1) // _MOST_SAMPLES).bit_length()


def _sizes(X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(X, dtype=float), axis=tuple(range(1, X.ndim))))
