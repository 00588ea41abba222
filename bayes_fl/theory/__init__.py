"""Predictions that need no data. The public names are exported by `bayes_fl`."""
