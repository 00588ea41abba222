"""Regression on real data.

`Model(width=8)` is cross-validated over five folds, and its rivals choose their penalties and
margins within the training rows. The diabetes data are from Efron, Hastie, Johnstone and Tibshirani
(2004), and the abalone data from Nash, Sellers, Talbot, Cawthorn and Ford (1994).
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_fl import Model, infer
from scripts.cache import Cache
from scripts.figures import Figures, Table, count, mean

Forecast = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # predictions, and the ends of their 90% intervals


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name == "diabetes":
        return load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    from sklego.datasets import load_abalone

    table = pd.get_dummies(load_abalone(as_frame=True), dtype=float)
    return table.drop(columns="rings"), table["rings"]


def scaled(estimator: Any) -> Any:
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), estimator), transformer=StandardScaler()
    )


def classical(method: str, X: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> Forecast:
    """The penalty and the intervals' margins come from cross-validation in the training rows."""
    folds = KFold(3, shuffle=True, random_state=0)
    if method == "ridge":
        model = scaled(RidgeCV(np.geomspace(1e-3, 1e4, 29))).fit(X, y)
    else:
        grid = {"regressor__mlpregressor__alpha": [0.01, 0.1, 1, 10]}
        model = (
            GridSearchCV(scaled(MLPRegressor(random_state=0)), grid, cv=folds)
            .fit(X, y)
            .best_estimator_
        )
    low, high = np.quantile(y - cross_val_predict(model, X, y, cv=folds), [0.05, 0.95])
    return (mean := model.predict(test)), mean + low, mean + high


def cross_validate(name: str, method: str) -> dict[str, Any]:
    X, y = load(name)
    found, verdicts = np.empty((3, len(y))), []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        if method == "`infer`":
            result = infer(Model(8), X.iloc[train], y.iloc[train])
            found[:, test] = result.predict(X.iloc[test]), *result.predict_interval(X.iloc[test])
            verdicts.append((result.converged, result.predictions_converged))
        else:
            with warnings.catch_warnings(
                action="ignore", category=ConvergenceWarning
            ):  # it keeps its 200 epochs
                found[:, test] = classical(method, X.iloc[train], y.iloc[train], X.iloc[test])
    predicted, low, high = found
    return {
        "squares": np.square(y - predicted).to_numpy(),
        "covered": np.mean((low < y) & (y < high)),
        "verdicts": verdicts,
    }


def measure(cache: Cache) -> Figures:
    rows = []
    for name in ("diabetes", "abalone"):
        runs = {
            method: cache(cross_validate, name, method)
            for method in ("`infer`", "ridge", "perceptron")
        }
        for method, run in runs.items():
            excess = np.subtract(run["squares"], runs["`infer`"]["squares"])
            rows.append(
                {
                    "set": f"{name}, {method}",
                    "mean squared error": np.mean(run["squares"]),
                    "less `infer`'s": mean(excess) if excess.any() else None,
                    "90% intervals cover": f"{run['covered']:.1%}",
                    "parameters, predictions converged": ", ".join(
                        map(count, np.transpose(run["verdicts"]))
                    ),
                }
            )
    return Figures([Table(rows)])
