"""Two jobs against one, and the time to resume a finished sweep of 5,000 cells."""

import tempfile
from pathlib import Path

from scripts._measure import COMMAND, describe_machine, timed_json

WORK = """
seeds = 5
figures = []
problem = { d = 100, k = 50, n = [10000, 20000], noise_var = 0.01 }
methods = [{ name = "mclmc", budget = 1000, rtol = 1e-6 }, { name = "adam" }]
"""
TRIVIAL = """
seeds = 1000
problem = { d = 4, k = 2, n = [20, 30, 40, 50, 60], noise_var = 0.1 }
methods = [{ name = "ridge" }]
"""


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:

        def run(config: str, out: str, jobs: int) -> float:
            Path(folder, "config.toml").write_text(config)
            return timed_json(
                [*COMMAND, "run", f"{folder}/config.toml", f"--out={folder}/{out}", f"--jobs={jobs}", "--json"]
            )[1]

        one, two = (run(WORK, f"jobs-{jobs}", jobs) for jobs in (1, 2))
        print(f"20 cells: {one:.0f} s with one job, {two:.0f} s with two, {one / two:.2f} times faster")
        first, again = (run(TRIVIAL, "trivial", 2) for _ in range(2))
        print(f"5,000 trivial cells: {first:.0f} s, and {again:.1f} s to resume, the report included")


if __name__ == "__main__":
    main()
