"""Time per gradient: each likelihood against the Gaussian one, and deep teachers against NumPy's matrix products."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from bayes_fl import Problem
from bayes_fl.model import as_stack, join_layers
from bayes_fl.numerics import COMPILER_OPTIONS
from bayes_fl.posterior import PosteriorTarget, make_target
from scripts._measure import PAPER, describe_machine, interleaved

_ROUNDS = 15


def gradient(problem: Problem) -> Callable[[], object]:
    """Of one chain, which is one core's work."""
    teacher, X, y = problem.draw()
    target = make_target(problem.model, X, y, "float32")
    position = target.position_of(join_layers(as_stack(teacher).layers).astype("float32"))
    evaluate = jax.jit(PosteriorTarget.evaluate, compiler_options=COMPILER_OPTIONS)
    return lambda: jax.block_until_ready(evaluate(target, position))


def products(problem: Problem) -> Callable[[], None]:
    """For layers of one width. Each has a product forwards and one for its gradient, and all but one go backwards."""
    X = problem.draw().X
    rows, hidden = X[: problem.d].copy(), np.empty_like(X)

    def multiply() -> None:
        for layer in range(len(problem.inner) + 1):
            if layer:
                np.matmul(X, rows, out=hidden)
            np.matmul(X, rows.T, out=hidden)
            np.matmul(hidden.T, X)

    return multiply


def main() -> None:
    print(describe_machine())
    names = "gaussian", "student-t:3", "sign", "logistic"
    seconds = interleaved({name: gradient(replace(PAPER, likelihood=name)) for name in names}, rounds=_ROUNDS)
    for name in names[1:]:
        print(f"{name}: {seconds[name] / seconds['gaussian']:.2f} times the Gaussian gradient")
    for d, inner in ((50, 1), (50, 2), (100, 1), (100, 2)):
        problem = replace(PAPER, d=d, k=d, n=25_000, inner=[d] * inner)
        seconds = interleaved({"ours": gradient(problem), "numpy": products(problem)}, rounds=_ROUNDS)
        print(f"{inner + 1} layers of width {d}: {seconds['ours'] / seconds['numpy']:.2f} times NumPy's products")


if __name__ == "__main__":
    main()
