"""A package outside ours adds a family of problems, a method, a figure and a preset."""

import os

import pandas as pd

PLUGIN = """
from dataclasses import asdict, dataclass

import numpy as np

import evaluation


@dataclass(frozen=True)
class Linear:
    rows: np.ndarray

    def predict(self, X):
        return X @ self.rows[0]


@dataclass(frozen=True, kw_only=True)
class SparseProblem:
    d: int
    n: int
    support: int
    noise_var: float = 0.1
    seed: int = 0
    k = 1

    def settings(self):
        return asdict(self) | {"k": self.k}

    def draw(self):
        rng = np.random.default_rng(self.seed)
        teacher = Linear((np.arange(self.d)[None] < self.support) / self.support**0.5)
        X = rng.standard_normal((self.n, self.d))
        return teacher, X, teacher.predict(X) + self.noise_var**0.5 * rng.standard_normal(self.n)


class Zero:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.zeros(len(X))


def draw(results):
    figure, (ax,) = results.new_figure(1)
    for name, rows in results.rows.groupby("name"):
        ax.plot(rows.groupby("support")["error"].mean(), label=name, **results.style(name))
    return evaluation.Drawing(figure, "Error against support", "Means over seeds.")


def register(registry):
    registry.add_family(evaluation.ProblemFamily(SparseProblem, marker="support"))
    registry.add_method(evaluation.Estimator("zero", "sparse:Zero"))
    registry.add_figure("support", "sparse:draw")
    registry.add_presets("sparse")
"""
PRESET = """
figures = ["support", "error"]
problem = { d = 10, n_over_d = 100, support = [2, 5] }
methods = [
    { name = "zero" },
    { name = "ridge" },
    { name = "ridge", label = "network", problem = { d = 24, k = 2, noise_var = 0.1 } },
]
"""


def install(folder, code):
    """As pip leaves a package."""
    files = {
        "sparse/__init__.py": code,
        "sparse/sparse.toml": PRESET,
        "sparse-1.dist-info/METADATA": "Name: sparse\nVersion: 1",
        "sparse-1.dist-info/entry_points.txt": "[bayes_fl]\nsparse = sparse:register",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_a_report_has_them_all_and_opens_without_the_package(command, cli, tmp_path):
    command(
        "run",
        "sparse",
        "--out",
        out := tmp_path / "out",
        "--jobs",
        1,
        PYTHONPATH=install(tmp_path / "site", PLUGIN),
    )
    table, report = pd.read_csv(out / "results.csv"), (out / "report.html").read_text()
    zero, ridge = (table[table["label"] == label] for label in ("zero", "ridge"))
    assert zero["support"].tolist() == ridge["support"].tolist() == [2, 5]
    assert (abs(zero["error"] - 1) < 4 * zero["error_se"]).all()
    assert (
        abs(ridge["error"] * 1000 / 0.1 - 11) < 4 * (2 * 11) ** 0.5
    ).all()  # 11 coefficients, of noise_var / n each
    assert table.query("label == 'network'")["ratio"].notna().all() and zero["ratio"].isna().all()
    assert (
        "Error against support" in report
        and "<th>support</th>" in report
        and report.count("<img") == 2
    )
    assert pd.read_csv(out / "figures/support.csv").query("series == 'zero'")["x"].tolist() == [
        2,
        5,
    ]
    assert "5 ok" in cli("report", out).out


def test_a_package_that_takes_a_name_of_ours_is_reported_and_stops_nothing(command, tmp_path):
    done = command("presets", PYTHONPATH=install(tmp_path, PLUGIN.replace('"zero"', '"adam"')))
    assert "plugin 'sparse' failed" in done.stderr and "'adam' is already registered" in done.stderr
    assert "quickstart" in done.stdout
