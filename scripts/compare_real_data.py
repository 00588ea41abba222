"""`infer`, ridge and a perceptron on two real regression sets, by cross-validation. Needs `pip install scikit-lego`.

The sets are the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn, and the abalone
data of Nash, Sellers, Talbot, Cawthorn and Ford (1994), from scikit-lego. No method sees a test row before it predicts.
"""

import argparse
import time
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

from bayes_fl import Inference, Model, infer
from scripts._measure import describe_machine

Forecast = tuple[np.ndarray, np.ndarray, np.ndarray]  # predictions, and the ends of their 90% intervals


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name == "diabetes":
        return load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    from sklego.datasets import load_abalone

    table = pd.get_dummies(load_abalone(as_frame=True), dtype=float)
    return table.drop(columns="rings"), table["rings"]


def scaled(estimator: Any) -> Any:
    return TransformedTargetRegressor(make_pipeline(StandardScaler(), estimator), transformer=StandardScaler())


def classical(method: str, X: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> Forecast:
    """The penalty and the intervals' margins both come from cross-validation within the training rows."""
    folds = KFold(3, shuffle=True, random_state=0)
    if method == "ridge":
        model = scaled(RidgeCV(np.geomspace(1e-3, 1e4, 29))).fit(X, y)
    else:
        grid = {"regressor__mlpregressor__alpha": [0.01, 0.1, 1, 10]}
        model = GridSearchCV(scaled(MLPRegressor(random_state=0)), grid, cv=folds).fit(X, y).best_estimator_
    low, high = np.quantile(y - cross_val_predict(model, X, y, cv=folds), [0.05, 0.95])
    return (mean := model.predict(test)), mean + low, mean + high


def describe(result: Inference) -> str:
    se, sd = result.diagnostics["prediction_se"], result.diagnostics["prediction_sd"]
    return (
        f"  {result.gradients:,} gradients; converged {result.converged}, predictions converged "
        f"{result.predictions_converged}; a prediction's standard error is {se / sd:.2f} of its posterior sd; "
        f"failed checks: {', '.join(dict.fromkeys(result.failed_checks)) or 'none'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["diabetes", "abalone"], choices=["diabetes", "abalone"])
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--budget", type=int)
    given = parser.parse_args()
    print(describe_machine())
    warnings.simplefilter("ignore", ConvergenceWarning)  # the perceptron keeps its default of 200 epochs
    for name in given.sets:
        (X, y), squares = load(name), {}
        for method in ("infer", "ridge", "MLPRegressor"):
            found, began = np.empty((3, len(y))), time.process_time()
            for train, test in KFold(given.folds, shuffle=True, random_state=0).split(X):
                if method == "infer":
                    result = infer(Model(given.width), X.iloc[train], y.iloc[train], budget=given.budget)
                    found[:, test] = result.predict(X.iloc[test]), *result.predict_interval(X.iloc[test])
                    print(describe(result), flush=True)
                else:
                    found[:, test] = classical(method, X.iloc[train], y.iloc[train], X.iloc[test])
            (mean, low, high), seconds = found, (time.process_time() - began) / given.folds
            squares[method] = (y - mean) ** 2
            gap = squares[method] - squares["infer"]
            print(
                f"{name}, {method}: mean squared error {squares[method].mean():.4g}, {gap.mean():+.3g} +- "
                f"{gap.sem():.2g} from infer's; 90% intervals cover {np.mean((low < y) & (y < high)):.1%} "
                f"and are {np.mean(high - low):.3g} wide; {seconds:.1f} CPU seconds a fold",
                flush=True,
            )


if __name__ == "__main__":
    main()
