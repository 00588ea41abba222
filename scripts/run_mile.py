"""Fit MILE to the airfoil table, and write its error and its processor time as JSON.

`sklearn-contrib-bde` needs an older BlackJAX than bayes-fl does. So run this file in an environment
of its own, which needs nothing of bayes-fl. The sizes are those of the package's paper: ten
networks of 4 x 16 units, each with 51,000 steps of MCLMC.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from bde import BdeRegressor
from bde.loss import GaussianNLL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder that holds airfoil.txt")
    parser.add_argument("out", type=Path, help="the JSON file to write")
    given = parser.parse_args()
    table = np.loadtxt(given.tables / "airfoil.txt")
    is_test = np.zeros(len(table), bool)
    is_test[np.loadtxt(given.tables / "airfoil_test_rows.txt", dtype=int)] = True
    table = (table - table[~is_test].mean(axis=0)) / table[~is_test].std(axis=0)
    table = table.astype(np.float32)

    began = time.process_time()
    mile = BdeRegressor(
        hidden_layers=[16] * 4,
        n_members=10,
        loss=GaussianNLL(),
        epochs=1000,
        patience=20,
        warmup_steps=50_000,
        n_samples=1000,
        n_thinning=10,
    )
    mile.fit(x=table[~is_test, :-1], y=table[~is_test, -1:])
    residuals = np.ravel(mile.predict(table[is_test, :-1])) - table[is_test, -1]
    result = {"rmse": float(np.sqrt(np.mean(residuals**2))), "seconds": time.process_time() - began}
    given.out.write_text(json.dumps(result), "utf-8")


if __name__ == "__main__":
    main()
