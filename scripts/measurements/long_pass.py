"""A long pass.

The whole command `bayes-fl fit adam --set online=true` sees 1e8 samples of a sparse teacher at
d = 50.
"""

import time
from dataclasses import replace

from scripts.cache import Cache
from scripts.common.problems import SPARSE, resized
from scripts.common.timing import COMMAND, flags, timed_command
from scripts.figures import Figures, Target

_PROBLEM = replace(resized(SPARSE, 50), n=10**8)


def time_both() -> dict[str, float]:
    began = time.perf_counter()
    for _ in _PROBLEM.stream(20_480):
        pass
    drawing = time.perf_counter() - began
    _, seconds, peak = timed_command(
        [*COMMAND, "fit", "adam", *flags(_PROBLEM), "--set=online=true", "--json"]
    )
    return {"drawing": drawing, "pass": seconds, "peak": peak}


def measure(cache: Cache) -> Figures:
    run = cache(time_both)
    speed = Target(
        "Its speed over that of drawing the samples alone",
        run["drawing"] / run["pass"],
        at_least=0.5,
    )
    return Figures(targets=[Target("Peak memory in GB", run["peak"] / 1e9, 1), speed])
