"""Memory.

These are the peaks of whole commands in GB, for the dense teacher at d = 200. The chains are cut
short, and `infer` has five units at d = 50.
"""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from scripts.cache import Cache
from scripts.common.problems import PAPER
from scripts.common.timing import COMMAND, flags, timed_command
from scripts.figures import Figures, Row, Table


def peaks(n: int) -> Row:
    problem = replace(PAPER, n=n)
    commands = {
        "tap": flags(problem),
        "sample": [*flags(problem), "--sampler=mclmc", "--start=guided", "--budget=240"],
    }
    with tempfile.TemporaryDirectory() as folder:
        data, fit = Path(folder, "data.npz"), Path(folder, "fit.nc")
        subprocess.run(
            [*COMMAND, "export", *flags(replace(problem, d=50, k=5)), f"--out={data}"], check=True
        )
        commands["infer"] = [str(data), "--width=5", "--budget=1000", f"--out={fit}"]
        return {
            f"`{name}`": timed_command([*COMMAND, name, *words, "--json"]).peak / 1e9
            for name, words in commands.items()
        }


def measure(cache: Cache) -> Figures:
    return Figures(
        [
            Table(
                [
                    {"n": n, "the data": 4e-9 * n * PAPER.d} | cache(peaks, n)
                    for n in (60_000, 600_000)
                ]
            )
        ]
    )
