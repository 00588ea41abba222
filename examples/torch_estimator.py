"""A PyTorch model in a comparison, tuned and scored along its training: python
examples/torch_estimator.py [DIR]

bayes-fl does not install PyTorch, and never imports it. Replace the model and the loop in `fit`
with your own.
"""

import copy
import math
import sys
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch

import evaluation


class Frozen:
    """A copy of a model as it is now, with all that bayes-fl asks of one."""

    def __init__(self, model: torch.nn.Sequential) -> None:
        self.model = copy.deepcopy(model).eval()
        first_layer = self.model.get_parameter("0.weight")
        self.components_ = first_layer.numpy(
            force=True
        )  # optional: with it, features found are counted

    def predict(self, X: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.model(torch.tensor(X, dtype=torch.float32))[:, 0].numpy()


@dataclass
class TorchStudent:
    width: int = 20
    learning_rate: float = 0.01
    weight_decay: float = 1e-4
    epochs: int = 128
    random_state: int = 0

    search_space: ClassVar = {
        "learning_rate": [0.01, 0.03, 0.1],
        "weight_decay": [1e-5, 1e-4, 1e-3],
    }  # optional

    def shortened(self, share: float) -> dict[str, int]:
        """Optional: `tune` then saves time by fewer epochs, and not by fewer samples."""
        return {"epochs": math.ceil(share * self.epochs)}

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        torch.manual_seed(self.random_state)
        inputs, labels = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
        layers = (
            torch.nn.Linear(X.shape[1], self.width),
            torch.nn.GELU(),
            torch.nn.Linear(self.width, 1),
        )
        model = torch.nn.Sequential(*layers)
        optimizer = torch.optim.Adam(
            model.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.epochs)
        self.snapshots_, losses = [], np.zeros(self.epochs)
        for epoch in range(1, self.epochs + 1):
            for batch in torch.randperm(len(X)).split(256):
                loss = torch.nn.functional.mse_loss(model(inputs[batch])[:, 0], labels[batch])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses[epoch - 1] += loss.item() * len(batch) / len(X)
            schedule.step()
            if epoch.bit_count() == 1 or epoch == self.epochs:
                self.snapshots_.append((epoch, Frozen(model)))  # each is scored after the fit
        self.history_ = {"epoch": np.arange(1, self.epochs + 1), "train_loss": losses}
        self.components_ = self.snapshots_[-1][1].components_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.snapshots_[-1][1].predict(X)


CONFIG = {
    "title": "A PyTorch model against the optimum",
    "figures": ["error", "training"],
    "problem": {"d": 20, "k": 5, "n": [1000, 3000], "noise_var": 0.01, "activation": "gelu"},
    "methods": [
        {"name": "torch_estimator:TorchStudent", "label": "PyTorch, tuned", "tune": True},
        {"name": "adam", "label": "our Adam, tuned", "tune": True},
    ],
}

if __name__ == "__main__":  # workers import this file, and must not start the run again
    table = evaluation.run(CONFIG, sys.argv[1] if len(sys.argv) > 1 else "results/torch-estimator")
    print(
        table[["label", "n", "status", "error", "ratio", "features_found", "tuned"]].to_string(
            index=False
        )
    )
