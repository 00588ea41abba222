"""Ridge regression on inputs, random features and kernels."""

from baselines.ridge._ridge import KernelRidge, RandomFeatures, Ridge
