"""Your own estimator and scikit-learn's MLPRegressor in a comparison: python
examples/own_estimator.py [DIR]
"""

import sys
from typing import Self

import numpy as np

import evaluation


class SingleIndex:
    """A polynomial of the least-squares direction. Any class with `fit` and `predict` will do."""

    def __init__(self, degree: int = 5) -> None:
        self.degree = degree

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        slope = np.linalg.lstsq(X, y)[0]
        self.components_ = slope[None]  # optional: with it, features found are counted
        self.link_ = np.polynomial.Polynomial.fit(X @ slope, y, self.degree)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.link_(X @ self.components_[0])


CONFIG = {
    "title": "My estimator against the optimum",
    "problem": {"d": 30, "k": 10, "n": [1000, 4000], "noise_var": 0.01},
    "methods": [
        {"name": "own_estimator:SingleIndex", "degree": [3, 7]},  # module:Class, and a grid
        {
            "name": "sklearn.neural_network:MLPRegressor",
            "label": "scikit-learn's MLP",
            "hidden_layer_sizes": [[20]],  # a list is a grid, so a list as a value is nested
            "activation": "tanh",
            "learning_rate_init": 0.01,
        },
        {"name": "tensor"},
    ],
}

if __name__ == "__main__":  # workers import this file, and must not start the run again
    table = evaluation.run(CONFIG, sys.argv[1] if len(sys.argv) > 1 else "results/own-estimator")
    print(
        table[["label", "n", "status", "error", "ratio", "features_found"]].to_string(index=False)
    )
