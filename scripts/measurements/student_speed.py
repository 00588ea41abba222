"""The student at the paper's size.

The blind student fits three sparse teachers with d = 200 and n = 80,000, where k_c is 31. Beside it runs the student of
release 0.2, which searches with candidates alone. Times are processor seconds, and include compilation.
"""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any

import pandas as pd

from scripts.cache import Cache
from scripts.figures import Figures, Table, Target, mean, span
from scripts.provenance import ROOT

_RELEASE = "658540b"
_STUDENTS: dict[str, tuple[str, dict[str, int]]] = {
    "Release 0.2": (_RELEASE, {}),
    "Default": ("", {}),
    "`budget=2200`": ("", {"budget": 2200}),
}
# It uses only names that every release has.
_FIT = """
import json, sys, time
import baselines
from bayes_fl import Problem, exact_error, features_found, solve_theory

seed, settings = json.loads(sys.argv[1])
problem = Problem(d=200, k=100, n=80_000, noise_var=0.01, rows="orthogonal", seed=seed)
(teacher, X, y), student = problem.draw(), baselines.BayesianStudent(random_state=seed, **settings)
began = time.process_time()
student.fit(X, y)
seconds, ratio = time.process_time() - began, exact_error(student.network_, teacher) / solve_theory(problem).total_error
print(json.dumps({"seconds": seconds, "ratio": ratio, "found": features_found(student.components_, teacher)}))
"""


def fit(commit: str, seed: int, settings: dict[str, Any]) -> dict[str, float]:
    """In a new process, with the packages of that commit or else with those of this tree."""
    with tempfile.TemporaryDirectory() as earlier:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        tree = earlier if commit else str(ROOT)
        environment = os.environ | {"PYTHONPATH": tree, "JAX_ENABLE_COMPILATION_CACHE": "0"}
        command = [sys.executable, "-c", _FIT, json.dumps([seed, settings])]
        return json.loads(subprocess.check_output(command, cwd=tree, env=environment))


def measure(cache: Cache) -> Figures:
    runs = pd.DataFrame(
        {"student": name} | cache(fit, commit, seed, settings)
        for seed in range(3)
        for name, (commit, settings) in _STUDENTS.items()
    )
    each = runs.groupby("student", sort=False)
    rows = [
        {
            "student": name,
            "error over the theory's": mean(own["ratio"]),
            "worst": own["ratio"].max(),
            "features found": span(own["found"]),
            "seconds": span(own["seconds"], ".0f"),
        }
        for name, own in each
    ]
    released, _, budgeted = (means for _, means in each.mean().iterrows())
    targets = [
        Target("With the budget, the mean error over the theory's", budgeted["ratio"], 1.1),
        Target("Its share of the release's time", budgeted["seconds"] / released["seconds"], 1 / 3),
    ]
    return Figures([Table(rows)], targets)
