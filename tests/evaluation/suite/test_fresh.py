"""Fresh instances: new teachers, whose optima are computed on the spot."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import evaluation
from bayes_fl import InputError, solve_theory
from evaluation.suite import _references

pytestmark = pytest.mark.usefixtures("in_this_process")

TASK = "attention"
SEED = 8_675_309


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setattr("evaluation.suite._fresh._EFFORT", 0.1)
        yield


class Memoriser:
    """Looks up the teacher of a public seed, and adds enough noise to seem honest."""

    def fit(self, X, y):
        instances = evaluation.tasks(TASK)[0].instances
        known = [one for one in instances if np.array_equal(one.problem.draw().y, y)]
        self.instance = known[0] if known else instances[0]
        return self

    def predict(self, X):
        values = self.instance.problem.teacher().predict(X)
        signs = np.random.default_rng(0).choice([-1, 1], values.shape)
        return values + signs * np.sqrt(1.02 * self.instance.reference["error"])


class Flat(LinearRegression):
    def fit(self, X, y):
        return super().fit(X[:, 0, :2], y)

    def predict(self, X):
        return super().predict(X[:, 0, :2])


def test_a_seed_gives_its_own_teachers_under_names_that_hide_it(tmp_path):
    def instances(seed):
        return [one for task in evaluation.tasks(suite="v2", fresh=seed) for one in task.instances]

    seeds = [one.problem.seed for one in instances(SEED)]
    assert seeds == [one.problem.seed for one in instances(SEED)]
    assert len({*seeds, *(one.problem.seed for one in instances(SEED + 1))}) == 2 * 80
    for path in evaluation.export_tasks(tmp_path, "depth", fresh=SEED):
        assert set(np.load(path)) == {"X", "y", "X_test", "format_version"}
        assert not any(str(seed)[:7] in path.name for seed in (SEED, *seeds))
    with pytest.raises(InputError, match="seed of fresh"):
        evaluation.tasks(fresh=-1)


def test_a_method_that_has_memorised_the_teachers_is_exposed():
    stored = evaluation.benchmark(Memoriser, tasks=TASK)
    assert stored.tasks[0]["ratio"] == pytest.approx(1.02) and not stored.suspicious
    fresh = evaluation.benchmark(Memoriser, instances=f"{TASK}-1", fresh=SEED, jobs=1)
    (ratio,) = fresh.instances.values()
    assert ratio > 5 and fresh.fresh == SEED


def test_both_ways_in_share_one_optimum_that_is_near_the_theory(cli, tmp_path, monkeypatch):
    instance = evaluation.tasks(TASK, fresh=SEED)[0].instances[0]
    flags = "--fresh", SEED, "--jobs", 1, "--json"
    run = "benchmark", "gamp-rie", "--instance", f"{TASK}-1", "--out", tmp_path / "run"
    by_harness = json.loads(cli(*run, *flags).out)["instances"]
    theory = solve_theory(instance.problem)
    assert instance.reference["error"] == pytest.approx(theory.error, rel=0.35)

    monkeypatch.delattr(_references, "compute_reference")
    cli("tasks", TASK, "--fresh", SEED, "--export", tmp_path / "data")
    data = np.load(tmp_path / f"data/{instance.name}.npz")
    method = evaluation.methods.lookup("gamp-rie").build({}, instance.problem)
    predictions = method.fit(data["X"], data["y"]).predict(data["X_test"])
    np.save(tmp_path / f"data/{instance.name}.npy", predictions)
    by_files = json.loads(cli("score", tmp_path / "data", *flags).out)["instances"]
    assert by_files == pytest.approx(by_harness)
    assert by_files[instance.name] > 0.97  # it is nearly optimal, and a reference is good to 3%
    assert json.loads(cli("score", tmp_path / "run", *flags).out)["instances"] == by_harness

    for folder in ("run", "data"):
        for other in ((), ("--fresh", SEED + 1)):
            assert "--fresh SEED" in cli("score", tmp_path / folder, *other, status=2).err


def test_they_work_with_other_random_streams(monkeypatch):
    usual = evaluation.tasks(TASK, fresh=SEED)[0].instances[0].name
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.Philox(seed))
    )
    with pytest.raises(InputError, match=r"fingerprint.*--fresh"):
        evaluation.benchmark(Flat, instances=f"{TASK}-1")
    score = evaluation.benchmark(Flat, instances=f"{TASK}-1", fresh=SEED, jobs=1)
    ((name, ratio),) = score.instances.items()
    assert name != usual and ratio > 1
