"""TAP's mean count of features on the teachers of compare_width. compare_intervals has its errors."""

import argparse
from dataclasses import replace

import numpy as np

from bayes_fl import solve_tap
from scripts._measure import describe_machine
from scripts.compare_width import CASES, resized


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(8))
    given = parser.parse_args()
    print(describe_machine())
    problem = resized(CASES[given.case], given.d)
    counts = [solve_tap(replace(problem, seed=seed)).k_c_mean for seed in given.seeds]
    print(f"mean count {np.mean(counts):.2f} +- {np.std(counts, ddof=1) / len(counts) ** 0.5:.2f}")


if __name__ == "__main__":
    main()
