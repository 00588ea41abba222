"""Two rivals from other authors, as estimators that `bayes-fl benchmark` can enter.

Neither package is a dependency. `Mile` needs `sklearn-contrib-bde`, which replaces BlackJAX by an
older one, so install it in an environment of its own. `XRFM` needs `xrfm`, which brings PyTorch.
The defaults here were chosen on the seeds 100 and 101, which the benchmark does not use.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split

from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import ActivationLike, get_activation

_ROWS_AT_ONCE = 2000  # MILE evaluates all its draws together
_LEAST_SHARE = 1e-3  # of a class, where the regression on it is negative


def _as_vectors(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1).astype(np.float32)


def _is_tanh(activation: ActivationLike) -> bool:
    return get_activation(activation).name == "tanh2"


@dataclass
class Mile:
    """Microcanonical Langevin ensembles (Sommer and others, arXiv:2502.06335).

    Args:
        activation: The teacher's. MILE has no tanh, but a sigmoid of a larger input is the same.
        likelihood: It decides between MILE's classifier and its regressor.
        layers: The number of hidden layers.
        width: The number of hidden units in all.
        members: The number of networks, each of which is trained by Adam and then sampled.
        work: Multiplications in the forward passes of one network's steps of MCLMC.
        label_size: The standard deviation that the labels are given.
    """

    activation: ActivationLike = "gelu"
    likelihood: str = "gaussian"
    layers: int = 1
    width: int = 32
    members: int = 2
    work: float = 1e10
    label_size: float = 0.5

    told_settings = ("activation", "likelihood", "layers")

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        from bde import BdeClassifier, BdeRegressor

        inputs = self._inputs(X)
        if get_likelihood(self.likelihood).has_classes:
            self.classes_, labels = np.unique(y, return_inverse=True)
            self.fits_ = [BdeClassifier(**self._settings(inputs, 1)).fit(inputs, labels)]
            return self
        # Its regressor has one output, so several share the work.
        columns = y.reshape(len(y), -1)
        self.centre_ = np.median(columns, axis=0)
        self.scale_ = np.median(np.abs(columns - self.centre_)) / 0.675 / self.label_size
        scaled = ((columns - self.centre_) / self.scale_).astype(np.float32)
        settings = self._settings(inputs, scaled.shape[1])
        self.fits_ = [BdeRegressor(**settings).fit(inputs, one) for one in scaled.T]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self, "classes_"):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        columns = [self._by_blocks(fit.predict, X).ravel() for fit in self.fits_]
        return np.squeeze(np.column_stack(columns) * self.scale_ + self.centre_)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._by_blocks(self.fits_[0].predict_proba, X)

    def _inputs(self, X: np.ndarray) -> np.ndarray:
        """Return the inputs, of a size at which a sigmoid does what tanh(2z) would."""
        return _as_vectors(X) * (4 if _is_tanh(self.activation) else 1)

    def _by_blocks(self, predict: Any, X: np.ndarray) -> np.ndarray:
        blocks = np.array_split(self._inputs(X), math.ceil(len(X) / _ROWS_AT_ONCE))
        return np.concatenate([predict(block) for block in blocks])

    def _settings(self, X: np.ndarray, fits: int) -> dict[str, Any]:
        """Return MILE's own settings, for one of so many fits."""
        n, d = X.shape
        steps = int(np.clip(self.work / (fits * n * d * self.width), 300, 10_000))
        sampled = steps // 3
        return {
            "hidden_layers": [self.width // self.layers] * self.layers,
            "activation": "sigmoid"
            if _is_tanh(self.activation)
            else get_activation(self.activation).name,
            "n_members": self.members,
            "epochs": min(1000, steps),
            "patience": 50,
            "lr": 0.01,
            "warmup_steps": steps - sampled,
            "n_samples": sampled,
            "n_thinning": max(1, sampled // 30),
            "prior_family": "normal",
            "prior_kwargs": {"scale": (1.0 if _is_tanh(self.activation) else 0.6) / math.sqrt(d)},
        }


@dataclass
class XRFM:
    """Recursive feature machines in the leaves of a tree, from the package `xrfm`.

    Args:
        likelihood: Many classes are fitted as one column for each.
        activation: The teacher's. A steep one gets a narrower kernel.
        exponent, ridge: Those of the kernel, exp(-distance^exponent), and of its regression.
        iterations: The most rounds of fitting a kernel and learning its metric.
        leaf: The most samples in a leaf.
    """

    likelihood: str = "gaussian"
    activation: ActivationLike = "gelu"
    exponent: float = 1.9
    ridge: float = 0.01
    iterations: int = 5
    leaf: int = 7000

    told_settings = ("likelihood", "activation")

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        from xrfm import xRFM

        if self.likelihood == "softmax":
            y = y[:, None] == np.arange(y.max() + 1)
        labels = y.reshape(len(y), -1).astype(np.float32)
        bandwidth = 4.0 if _is_tanh(self.activation) else 10.0
        model = {"kernel": "l2_high_dim", "exponent": self.exponent, "bandwidth": bandwidth}
        fit = {"reg": self.ridge, "iters": self.iterations, "early_stop_rfm": True}
        self.machine_ = xRFM(
            {"model": model | {"bandwidth_mode": "constant"}, "fit": fit},
            max_leaf_size=self.leaf,
            # Its usual split first fits one machine to far more samples than a leaf has.
            split_method="linear",
            use_temperature_tuning=False,  # blending the leaves costs more than fitting them
            device="cpu",
            tuning_metric="mse",
            random_state=0,
            verbose=False,
        )
        parts = train_test_split(_as_vectors(X), labels, test_size=0.1, random_state=0)
        X_train, X_held, y_train, y_held = parts
        self.machine_.fit(X_train, y_train, X_held, y_held)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        fitted = np.squeeze(self.machine_.predict(_as_vectors(X)))
        if self.likelihood != "softmax":
            return fitted
        shares = fitted.clip(min=_LEAST_SHARE)
        return shares / shares.sum(axis=1, keepdims=True)
