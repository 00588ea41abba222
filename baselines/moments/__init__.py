"""Spectral methods on the second and third moments."""

from baselines.moments._gamp_rie import GAMPRIE
from baselines.moments._spectral import Spectral, matched_scales, optimal_directions
from baselines.moments._tensor import Tensor
