"""`infer`, logistic regression and a perceptron on two real tables of two classes. Needs `pip install scikit-lego`.

The tables are the Wisconsin breast cancer data of Street, Wolberg and Mangasarian (1993), from scikit-learn, and the
Cleveland heart disease data of Detrano and others (1989), from scikit-lego. Each row is predicted by cross-validation.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import sem
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_fl import Model, infer
from scripts._cache import cached
from scripts._measure import describe_machine

RIVALS = {
    "logistic regression": (LogisticRegression(), {"logisticregression__C": np.geomspace(1e-3, 1e3, 13)}),
    # With Adam, a last batch of one row gets the whole penalty, which ruins some folds of so small a table.
    "perceptron": (MLPClassifier(solver="lbfgs", random_state=0), {"mlpclassifier__alpha": [0.01, 0.1, 1, 3, 10]}),
}


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name == "cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    from sklego.datasets import load_hearts

    table = load_hearts(as_frame=True)
    table = table[table["thal"].isin(["normal", "fixed", "reversible"])]  # two rows have a stray number there
    return pd.get_dummies(table.drop(columns="target"), dtype=float, drop_first=True), table["target"]


def forecast(method: str, width: int, X: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> dict[str, Any]:
    """The penalties come from cross-validation within the training rows."""
    began = time.process_time()
    fit: Any
    if method == "infer":
        fit = infer(Model(width, likelihood="logistic"), X, y)
    else:
        estimator, grid = RIVALS[method]
        fit = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss", cv=3).fit(X, y)
    chances, converged = fit.predict_proba(test)[:, 1].tolist(), getattr(fit, "predictions_converged", None)
    return {"chances": chances, "converged": converged, "seconds": time.process_time() - began}


def spiegelhalter(y: np.ndarray, chances: np.ndarray) -> float:
    """Standard normal for calibrated probabilities, and positive for overconfident ones (Spiegelhalter, 1986)."""
    weights = 1 - 2 * chances
    return float((y - chances) @ weights / np.sqrt(weights**2 @ (chances * (1 - chances))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["heart", "cancer"], choices=["heart", "cancer"])
    parser.add_argument("--width", type=int, default=4)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="keep each fit's predictions in this folder")
    given = parser.parse_args()
    print(describe_machine())
    warnings.simplefilter("ignore", ConvergenceWarning)  # the perceptron keeps its default of 200 steps
    for name in given.sets:
        (X, y), losses = load(name), {}
        folds = list(StratifiedKFold(given.folds, shuffle=True, random_state=0).split(X, y))
        true = np.concatenate([y.iloc[test] for _, test in folds])
        for method in ("infer", *RIVALS):
            fits = [
                cached(
                    given.cache,
                    {"set": name, "method": method, "width": given.width, "test": test.tolist()},
                    partial(forecast, method, given.width, X.iloc[train], y.iloc[train], X.iloc[test]),
                )
                for train, test in folds
            ]
            chances = np.concatenate([fit["chances"] for fit in fits])
            losses[method] = -np.log(np.where(true, chances, 1 - chances))
            gap = losses[method] - losses["infer"]
            print(
                f"{name}, {method}: log loss {losses[method].mean():.4f}, {gap.mean():+.4f} +- {sem(gap):.4f} from "
                f"infer's; {np.sum((chances > 0.5) != true)} of {true.size} wrong, where it expects "
                f"{np.minimum(chances, 1 - chances).sum():.1f}; z = {spiegelhalter(true, chances):+.1f}; "
                f"converged {[fit['converged'] for fit in fits]}; {max(fit['seconds'] for fit in fits):.0f} CPU s",
                flush=True,
            )


if __name__ == "__main__":
    main()
