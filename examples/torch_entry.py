"""A benchmark entry that knows nothing of bayes-fl: python torch_entry.py DATA PREDICTIONS"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch

data, out = map(Path, sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)
seconds, steps = {}, 2000
for path in sorted(data.glob("*.npz")):
    began = time.perf_counter()
    X, y, X_test = (
        torch.tensor(np.load(path)[name], dtype=torch.float32) for name in ("X", "y", "X_test")
    )
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(X.shape[1], 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03, weight_decay=3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for batch in torch.randint(len(X), (steps, 512)):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(X[batch])[:, 0], y[batch]).backward()
        optimizer.step()
        schedule.step()
    np.save(out / f"{path.stem}.npy", model(X_test).numpy(force=True))
    seconds[path.stem] = time.perf_counter() - began

(out / "method.json").write_text(
    json.dumps({"name": "A PyTorch perceptron", "told": [], "seconds": seconds})
)
