"""The processor time of the theory in a new process, imports included: `solve_theory`, and the whole command."""

import os
import subprocess
import sys

from bayes_fl import Problem
from scripts._measure import COMMAND, describe_machine, flags

CALL = """
import sys
from bayes_fl import Problem, solve_theory
solve_theory(Problem(**{settings}))
assert "jax" not in sys.modules
"""
LIMITS = {100: 2, 10_000: 10}  # seconds, by k
CASES = [
    {"activation": "relu", "readout": "power:1"},
    {"activation": "relu", "readout": "constant"},
    {"activation": "gelu", "readout": "power:0.3"},
    {"activation": "he2", "readout": "power:1"},
    {"activation": "hermite:0:0.2:0.4", "readout": "power:0.5"},
    {"activation": "tanh2", "readout": "power:1", "inputs": "power:1"},
]


def processor_seconds(command: list[str]) -> float:
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    print(describe_machine())
    for k, limit in LIMITS.items():
        for case in CASES:
            problem = Problem(d=2 * k, k=k, n=4 * k**2, noise_var=0.01, **case)  # type: ignore[arg-type]
            call = processor_seconds([sys.executable, "-c", CALL.format(settings=problem.settings())])
            command = processor_seconds([*COMMAND, "theory", *flags(problem), "--json"])
            verdict = "met" if max(call, command) < limit else "MISSED"
            print(
                f"k = {k}, {', '.join(case.values())}: call {call:.1f} s, command {command:.1f} s; {limit} s {verdict}"
            )


if __name__ == "__main__":
    main()
