"""Sampling the posterior. The public names are exported by `bayes_fl`."""
