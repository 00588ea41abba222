"""Classes on real data.

`infer`, with four units and with its default model, predicts the Cleveland heart disease data
(Detrano and others, 1989) and the Wisconsin breast cancer data (Street, Wolberg and Mangasarian,
1993) by three folds. Spiegelhalter's z is standard normal if it is calibrated.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_fl import Model, infer
from scripts.cache import Cache
from scripts.figures import Figures, Table, count, mean

MODELS = {
    "four units": Model(4, likelihood="logistic"),
    "default": Model(likelihood="logistic"),
}
RIVALS = {
    "logistic regression": (
        LogisticRegression(),
        {"logisticregression__C": np.geomspace(1e-3, 1e3, 13)},
    ),
    # With Adam, a last batch of one row gets the whole penalty, which ruins some folds of so small
    # a table.
    "perceptron": (
        MLPClassifier(solver="lbfgs", random_state=0),
        {"mlpclassifier__alpha": [0.01, 0.1, 1, 3, 10]},
    ),
}


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name == "cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    from sklego.datasets import load_hearts

    table = load_hearts(as_frame=True)
    table = table[
        table["thal"].isin(["normal", "fixed", "reversible"])
    ]  # two rows have a stray number there
    return pd.get_dummies(table.drop(columns="target"), dtype=float, drop_first=True), table[
        "target"
    ]


def forecast(method: str, X: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> dict[str, Any]:
    """The penalties come from cross-validation within the training rows."""
    fit: Any
    if method in MODELS:
        fit = infer(MODELS[method], X, y)
    else:
        estimator, grid = RIVALS[method]
        fit = GridSearchCV(
            make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss", cv=3
        ).fit(X, y)
    chances, converged = (
        fit.predict_proba(test)[:, 1].tolist(),
        getattr(fit, "predictions_converged", None),
    )
    return {"chances": chances, "converged": converged}


def spiegelhalter(y: np.ndarray, chances: np.ndarray) -> float:
    """Return the z of Spiegelhalter (1986).

    It is standard normal for calibrated probabilities, and positive for overconfident ones.
    """
    weights = 1 - 2 * chances
    return float((y - chances) @ weights / np.sqrt(weights**2 @ (chances * (1 - chances))))


def cross_validate(name: str, method: str) -> dict[str, list[Any]]:
    X, y = load(name)
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # the perceptron keeps its 200 steps
        fits = [
            forecast(method, X.iloc[train], y.iloc[train], X.iloc[test]) for train, test in folds
        ]
    return {
        "true": [label for _, test in folds for label in y.iloc[test]],
        "chances": [chance for fit in fits for chance in fit["chances"]],
        "converged": [fit["converged"] for fit in fits],
    }


def measure(cache: Cache) -> Figures:
    rows = []
    for name in ("heart", "cancer"):
        runs = {method: cache(cross_validate, name, method) for method in (*MODELS, *RIVALS)}
        losses = {
            method: -np.log(np.where(run["true"], run["chances"], np.subtract(1, run["chances"])))
            for method, run in runs.items()
        }
        for model in MODELS:
            ours = runs[model]
            row = {"set": f"{name}, {model}", "log loss": losses[model].mean()}
            row |= {f"{rival}, less ours": mean(losses[rival] - losses[model]) for rival in RIVALS}
            z = spiegelhalter(np.array(ours["true"]), np.array(ours["chances"]))
            rows.append(row | {"z": f"{z:+.1f}", "predictions converged": count(ours["converged"])})
    return Figures([Table(rows)])
