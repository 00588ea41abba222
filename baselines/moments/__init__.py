"""Spectral methods on the second and third moments."""

from baselines.moments._gamp_rie import GAMPRIE
from baselines.moments._optimal_spectral import matched_scales, optimal_directions
from baselines.moments._spectral import Spectral
from baselines.moments._tensor import Tensor
