"""An epoch of the paper's protocol at width 31, n = 80,000: ours, plain PyTorch, and its matrix products alone.

PyTorch is no dependency of the project. Install its CPU build to run this.
"""

import numpy as np
import torch

from baselines import Adam
from bayes_fl import Problem
from scripts._measure import describe_machine, interleaved, products

PROBLEM = Problem(d=200, k=100, n=80_000, noise_var=0.01, rows="orthogonal")
WIDTH, EPOCHS = 31, 100


def train_in_pytorch(X: np.ndarray, y: np.ndarray) -> float:
    """Returns the last epoch's mean loss."""
    rows = torch.empty(WIDTH, PROBLEM.d).uniform_(-1 / PROBLEM.d, 1 / PROBLEM.d).requires_grad_()
    readouts = torch.zeros(WIDTH, requires_grad=True)
    optimizer = torch.optim.Adam([rows, readouts], lr=0.003)
    batches = list(zip(torch.from_numpy(X).chunk(3), torch.from_numpy(y).float().chunk(3), strict=True))
    for _ in range(EPOCHS):
        total = 0.0
        for inputs, labels in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(torch.tanh(2 * (inputs @ rows.T)) @ readouts, labels)
            loss.backward()
            optimizer.step()
            total += loss.item() / 3
        with torch.no_grad():
            rows /= rows.norm(dim=1, keepdim=True)
    return total


def main() -> None:
    _, X, y = PROBLEM.draw()
    student, losses = Adam(WIDTH, protocol="paper", epochs=EPOCHS), []
    tasks = {
        "ours, the whole fit": lambda: student.fit(X, y),
        "PyTorch": lambda: losses.append(train_in_pytorch(X, y)),
        "NumPy's two products": products(PROBLEM.n, PROBLEM.d, WIDTH, EPOCHS),
    }
    seconds = interleaved(tasks, rounds=5)
    print(f"{describe_machine()}; PyTorch {torch.__version__} on {torch.get_num_threads()} threads")
    for name, value in seconds.items():
        print(
            f"{name:22}{1000 * value / EPOCHS:6.1f} ms an epoch, {value / next(iter(seconds.values())):.2f} times ours"
        )
    print(
        f"Training loss after {EPOCHS} epochs: ours {student.history_['train_loss'][-1]:.4f}, PyTorch {losses[-1]:.4f}"
    )


if __name__ == "__main__":
    main()
