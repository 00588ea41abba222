"""Predictions that need no data. The public names are exported by `bayes_fl` and `bayes_fl.studies`."""
