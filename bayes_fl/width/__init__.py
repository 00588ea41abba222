"""Measuring the effective width. The public names are exported by `bayes_fl`."""
