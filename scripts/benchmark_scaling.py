"""Time and peak memory of `bayes-fl sample` from n = 60,000 to 600,000, at a fixed budget of gradients."""

import json
import os
import subprocess
import sys
from dataclasses import replace

from scripts._measure import COMMAND, PAPER, describe_machine, flags


def main() -> None:
    print(describe_machine())
    first = None
    for n in (60_000, 200_000, 600_000):
        options = ["--sampler=mclmc", "--start=guided", "--budget=240", "--json"]  # without TAP's time
        command = [*COMMAND, "sample", *flags(replace(PAPER, n=n)), *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            result = json.load(process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        per_sample, data = result["seconds"] / result["gradients"] / n, 4 * n * (PAPER.d + 1)
        first = first or per_sample
        print(
            f"n = {n:7,}: {1000 * n * per_sample:4.0f} ms a gradient, {per_sample / first:.2f} of linear growth; "
            f"peak {peak / 1e9:.2f} GB, {peak / (2 * data + 1e9):.2f} of twice the data plus 1 GB"
        )


if __name__ == "__main__":
    main()
