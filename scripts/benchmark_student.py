"""The blind Bayesian student's time and error, beside those of an earlier commit. It needs a git checkout."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from scripts._measure import describe_machine

ROOT = Path(__file__).parents[1]
# It uses only names that every release has.
_FIT = """
import json, sys, time
import baselines
from bayes_fl import Problem, exact_error, features_found, solve_theory

d, n, seed, patience = map(int, sys.argv[1:])
problem = Problem(d=d, k=d // 2, n=n, noise_var=0.01, rows="orthogonal", seed=seed)
(teacher, X, y), student = problem.draw(), baselines.BayesianStudent(patience=patience, random_state=seed)
began = time.process_time()
student.fit(X, y)
seconds, ratio = time.process_time() - began, exact_error(student.network_, teacher) / solve_theory(problem).error
found = features_found(student.components_, teacher)
print(json.dumps({"seconds": seconds, "ratio": ratio, "trusted": student.recommended_width_, "found": found}))
"""


def fit_in(tree: Path, d: int, n: int, seed: int, patience: int) -> dict[str, float]:
    """In a new process that imports the packages of `tree`. Seconds are processor time, with compilation."""
    command = [sys.executable, "-c", _FIT, *map(str, (d, n, seed, patience))]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    return json.loads(subprocess.check_output(command, cwd=tree, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="20ce616", help="by default, release 0.1")
    parser.add_argument("--d", type=int, default=200, help="k is d/2")
    parser.add_argument("--n", type=int, default=80_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--patience", type=int, default=2, help="of this tree; the earlier commit has 2")
    given = parser.parse_args()
    print(describe_machine())
    rows = []
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", given.commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        for name, tree, patience in ((given.commit, Path(earlier), 2), ("this tree", ROOT, given.patience)):
            for seed in given.seeds:
                rows.append({"code": name, "seed": seed} | fit_in(tree, given.d, given.n, seed, patience))
                print(json.dumps(rows[-1]), flush=True)
    means = pd.DataFrame(rows).drop(columns="seed").groupby("code", sort=False).mean()
    print(means.assign(share_of_time=means["seconds"] / means["seconds"].iloc[0]).round(3).to_string())


if __name__ == "__main__":
    main()
