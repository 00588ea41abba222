"""The parts of `BayesianStudent`."""
