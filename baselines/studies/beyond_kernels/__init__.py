"""The mean-field network and the best kernel."""

from baselines.studies.beyond_kernels._on_sphere import HarmonicRidge, MeanField
