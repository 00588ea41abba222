import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from baselines import SGD, Adam, tune
from bayes_fl import InputError, Problem, exact_error

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 100))
Y = X @ RNG.standard_normal(100) / 10 + RNG.standard_normal(200)


def test_a_small_space_is_searched_as_by_scikit_learns_grid():
    model = make_pipeline(StandardScaler(), Ridge())
    space = {"ridge__alpha": np.logspace(-2, 6, 5)}
    split = ShuffleSplit(1, test_size=0.2, random_state=3)
    grid = GridSearchCV(model, space, cv=split, scoring="neg_mean_squared_error").fit(X, Y)
    tuning = tune(model, X, Y, space, seed=3)
    # That is the prior's own ratio of noise to signal.
    assert tuning.chosen == grid.best_params_ == {"ridge__alpha": 100}
    np.testing.assert_allclose(
        [trial["loss"] for trial in tuning.trials], -grid.cv_results_["mean_test_score"]
    )
    np.testing.assert_allclose(tuning.estimator.predict(X), grid.predict(X))
    assert not tuning.warnings
    assert not hasattr(model[-1], "coef_")


FRAME = pd.DataFrame(
    {"size": X[:, 0], "town": np.where(Y > 0, "north", "south")}, index=np.arange(200)[::-1]
)
BY_NAME = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["town"]))
PENALTIES = [1, 100, 1e4]


@pytest.mark.filterwarnings("ignore:Widen")
@pytest.mark.parametrize(
    ("model", "space", "inputs", "labels"),
    [
        (
            make_pipeline(BY_NAME, Ridge()),
            {"ridge__alpha": PENALTIES},
            FRAME,
            pd.Series(Y, FRAME.index),
        ),
        (
            make_pipeline(CountVectorizer(), Ridge()),
            {"ridge__alpha": PENALTIES},
            list(FRAME["town"]),
            list(Y),
        ),
        (Ridge(), {"alpha": PENALTIES}, sparse.coo_matrix(X * (X > 1)), Y),
        (Ridge(), {"alpha": PENALTIES}, X.tolist(), np.column_stack([Y, X[:, 0]])),
        (KernelRidge(kernel="precomputed"), {"alpha": PENALTIES}, X @ X.T, Y),
        (
            Pipeline([("last", LinearRegression())]),
            {"last": [Ridge(), Lasso()], "last__alpha": [0.1, 100]},
            X,
            Y,
        ),
    ],
    ids=["a DataFrame", "texts", "a sparse matrix", "two labels", "a kernel", "steps as values"],
)
def test_it_takes_what_scikit_learns_grid_takes(model, space, inputs, labels):
    split = ShuffleSplit(1, test_size=0.2, random_state=0)
    grid = GridSearchCV(model, space, cv=split, scoring="neg_mean_squared_error").fit(
        inputs, labels
    )
    tuning = tune(model, inputs, labels, space)
    assert tuning.chosen == grid.best_params_
    np.testing.assert_allclose(
        [trial["loss"] for trial in tuning.trials], -grid.cv_results_["mean_test_score"]
    )
    np.testing.assert_allclose(tuning.estimator.predict(inputs), grid.predict(inputs))


@pytest.mark.filterwarnings("ignore:Widen")
def test_the_values_of_a_space_are_neither_fitted_nor_changed():
    step = Ridge(alpha=7)
    space = {"steps": [[("last", step)]], "last__alpha": [1, 100]}
    model = Pipeline([("last", Ridge())])
    first = tune(model, X, Y, space).estimator
    before = first.predict(X)
    tune(model, X, -Y, space)
    assert step.alpha == 7
    assert not hasattr(step, "coef_")
    np.testing.assert_array_equal(first.predict(X), before)


@pytest.mark.parametrize("labels", [Y[:-1], np.where(Y > 2, np.nan, Y), FRAME["town"]])
def test_labels_that_give_no_loss_are_refused(labels):
    with pytest.raises(InputError, match="finite number as its label"):
        tune(Ridge(), X, labels, {"alpha": PENALTIES})


@pytest.mark.parametrize(
    ("values", "edge"), [([0.01, 0.1, 1], "largest"), ([100, 1e5, 1e6], "smallest")]
)
def test_a_choice_at_the_edge_warns(values, edge):
    with pytest.warns(UserWarning, match=f"alpha.*{edge}"):
        tune(Ridge(), X, Y, {"alpha": values})


@pytest.mark.parametrize("values", [[0.1, 1], [1e5, 1e4]])
def test_an_extended_grid_finds_what_the_wide_grid_does(values):
    tuning = tune(Ridge(), X, Y, {"alpha": values}, seed=3, extend=True)
    split = ShuffleSplit(1, test_size=0.2, random_state=3)
    wide = GridSearchCV(
        Ridge(), {"alpha": np.logspace(-1, 5, 7)}, cv=split, scoring="neg_mean_squared_error"
    )
    assert tuning.chosen == wide.fit(X, Y).best_params_
    assert not tuning.warnings


def test_an_extension_has_a_limit_and_may_leave_a_settings_range():
    with pytest.warns(UserWarning, match="alpha, 32, is the largest"):
        assert len(tune(Ridge(), X, Y, {"alpha": [1, 2]}, seed=3, extend=True).trials) == 2 + 4
    tuning = tune(ElasticNet(alpha=0.3), X, 5 * X[:, 0], {"l1_ratio": [0.5, 1.0]}, extend=True)
    assert tuning.chosen == {"l1_ratio": 1}
    assert "l1_ratio" in tuning.trials[-1]["failure"]


@pytest.mark.filterwarnings("ignore:Widen")
@pytest.mark.parametrize(("enough", "chosen"), [(10, None), (30, 30), (1000, 90)])
def test_training_is_lengthened_while_that_helps(enough, chosen):
    class Creeping(BaseEstimator):
        def __init__(self, slope=1, steps=10):
            self.slope = slope
            self.steps = steps

        def lengthened(self, factor):
            return {"steps": factor * self.steps}

        def fit(self, X, y):
            return self

        def predict(self, X):
            return self.slope * min(1, self.steps / enough) * X[:, 0]

    assert tune(Creeping(), X, X[:, 0], {"slope": [1]}, extend=True).chosen.get("steps") == chosen


@pytest.mark.filterwarnings("ignore:Widen")
def test_adam_that_is_too_slow_for_its_epochs_is_trained_longer_unless_they_were_given():
    teacher, X, y = Problem(d=10, k=3, n=500, noise_var=0.01).draw()
    slow = Adam(6, learning_rate=1e-4, adaptive_decay=0.03)
    longer, given = (
        tune(one, X, y, {"momentum": [0.9]}, extend=True)
        for one in (slow, clone(slow).set_params(epochs=500))
    )
    assert longer.chosen["epochs"] == longer.estimator.protocol_.epochs > 500
    assert "epochs" not in given.chosen
    assert exact_error(longer.estimator.network_, teacher) < exact_error(
        given.estimator.network_, teacher
    )


@pytest.mark.parametrize("count", [1, 6, 7, 9, 18, 27, 100, 243])
def test_any_space_costs_at_most_six_fits_and_no_trial_is_scored_on_its_own_samples(count):
    sizes = []

    class Constant(BaseEstimator):
        def __init__(self, value=0):
            self.value = value

        def fit(self, X, y):
            self.seen_ = X[:, 0]
            sizes.append(len(X))

        def predict(self, X):
            assert len(X) == 2000
            assert not np.isin(X[:, 0], self.seen_).any()
            return np.full(len(X), self.value)

    values = [2, *range(-(count // 2), 0), *range(3, count + 3)][:count]
    tuning = tune(Constant(), np.arange(10_000.0)[:, None], np.full(10_000, 2), {"value": values})
    assert tuning.chosen == {"value": 2}
    assert sizes[-1] == 10_000
    assert sum(sizes) <= 6 * 10_000 + len(sizes)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Widen")
def test_it_beats_the_default_for_relu_by_three_standard_errors():
    gains = []
    for seed in range(8):
        problem = Problem(
            d=30, k=10, n=1800, noise_var=0.01, activation="relu", readout="power:0.5", seed=seed
        )
        (teacher, X, y) = problem.draw()
        default = Adam(activation="relu")
        tuned = tune(default, X, y).estimator
        gains.append(
            np.log(
                exact_error(default.fit(X, y).network_, teacher)
                / exact_error(tuned.network_, teacher)
            )
        )
    assert np.mean(gains) > 3 * stats.sem(gains)


@pytest.mark.filterwarnings("ignore:Widen")
def test_trials_of_adam_are_short_and_the_last_fit_is_whole(monkeypatch):
    fits = []
    resumed = []
    fit = Adam.fit
    fit_from = Adam.fit_from
    monkeypatch.setattr(
        Adam, "fit", lambda self, X, y: fits.append((self.epochs, len(X))) or fit(self, X, y)
    )
    monkeypatch.setattr(
        Adam, "fit_from", lambda *given: resumed.append(given[:2]) or fit_from(*given)
    )
    tune(Adam(6, epochs=90), *Problem(d=10, k=3, n=1500, noise_var=0.01).draw()[1:], extend=False)
    assert [samples for _, samples in fits] == [1200] * (20 + 7 + 3) + [1500]
    assert fits[-1][0] == 90
    # Each fit rounds up to a whole epoch.
    assert sum(epochs * samples for epochs, samples in fits) < 6.2 * 90 * 1500
    assert len(resumed) == 7 + 3 + 1
    assert all(
        new.get_params() | {"epochs": old.epochs} == old.get_params() for new, old in resumed
    )


def test_a_fit_goes_on_from_an_earlier_one_in_any_units_and_revives_its_silent_units():
    _, X, y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
    X = 10 * X
    y = 5 + 100 * y
    earlier = Adam(6, epochs=20).fit(X[:1200], y[:1200])
    earlier.network_.rows[0] = earlier.network_.readouts[0] = 0
    still = Adam(6, epochs=1, learning_rate=1e-12)
    np.testing.assert_allclose(
        still.fit_from(earlier, X, y).predict(X), earlier.predict(X), atol=1e-3
    )
    assert np.linalg.norm(still.network_.rows[0]) == pytest.approx(1 / np.sqrt(np.mean(X**2)))
    assert still.fit(X, y).predict(X).std() < 1e-3
    with pytest.raises(InputError, match="rows of shape"):
        Adam(7).fit_from(earlier, X, y)


def test_a_given_setting_is_not_tuned():
    assert list(Adam(learning_rate=0.1).search_space()) == ["adaptive_decay", "validation_fraction"]
    assert "validation_fraction" not in Adam(patience=10).search_space()


@pytest.mark.filterwarnings("ignore:Widen")
def test_a_winner_that_diverges_on_all_samples_yields_to_the_runner_up():
    class Fragile(Ridge):
        def fit(self, X, y):
            if self.alpha == winner and len(y) == len(Y):
                raise FloatingPointError("overflow")
            return super().fit(X, y)

    space = {"alpha": [0.01, 100, 300, 1e6]}
    winner, second, *_ = (
        trial["settings"]["alpha"]
        for trial in sorted(tune(Ridge(), X, Y, space).trials, key=lambda one: one["loss"])
    )
    tuning = tune(Fragile(), X, Y, space)
    assert tuning.chosen == {"alpha": second}
    np.testing.assert_allclose(tuning.estimator.predict(X), Ridge(second).fit(X, Y).predict(X))
    assert [trial["settings"] for trial in tuning.trials if trial["failure"]] == [{"alpha": winner}]


@pytest.mark.filterwarnings("ignore:Widen")
def test_settings_that_diverge_lose():
    _, X, y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
    tuning = tune(SGD(6, epochs=60), X, y, {"learning_rate": [1e4, 0.1, 1e5]})
    assert tuning.chosen == {"learning_rate": 0.1}
    assert [bool(trial["failure"]) for trial in tuning.trials] == [True, False, True]
    with pytest.raises(InputError, match=r"No setting.*diverged"):
        tune(SGD(6, epochs=60), X, y, {"learning_rate": [1e4, 1e5]})


@pytest.mark.parametrize(
    ("estimator", "space", "message"),
    [
        (Ridge(), None, "no search space"),
        (Ridge(), {}, "a table"),
        (Ridge(), {"alpha": 1}, "list of values"),
        (Ridge(), {"alhpa": [1]}, "Did you mean 'alpha'"),
        (Ridge(), {"alpha": [1, -1]}, "alpha"),
        (Ridge(), {"alpha": range(2000)}, "limited to 1,000"),
        (Adam(learning_rate=1, adaptive_decay=1), None, "nothing is left"),
        (object(), {"alpha": [1]}, "get_params"),
    ],
)
def test_bad_input(estimator, space, message):
    with pytest.raises(ValueError, match=message):
        tune(estimator, X, Y, space)
