"""A gradient.

Its time is for one chain at the paper's size. The deep teacher has three layers of width 100, and
n = 25,000.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
from numpyro.infer.util import log_density

from bayes_fl import Problem, numpyro_model
from bayes_fl.density import NetworkPosterior, Targets
from bayes_fl.numerics import COMPILER_OPTIONS
from scripts.cache import Cache
from scripts.common.problems import PAPER
from scripts.common.timing import interleaved, products
from scripts.figures import Figures, Table


def fused(problem: Problem) -> Callable[[], object]:
    teacher, X, y = problem.draw()
    target = Targets(problem.model, X, y, "float32").near()
    position = jax.device_put(target.placed(problem.model.draw_of(teacher)))
    evaluate = jax.jit(NetworkPosterior.evaluate, compiler_options=COMPILER_OPTIONS)
    return lambda: jax.block_until_ready(evaluate(target, position))


def autodiff(problem: Problem) -> Callable[[], object]:
    teacher, X, y = problem.draw()
    known = {
        "readouts": teacher.readouts,
        "activation": teacher.activation,
        "noise_var": problem.noise_var,
    }

    def density(rows: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        return log_density(numpyro_model, (X, y), known, {"weights": rows})[0]

    evaluate, arguments = jax.jit(jax.value_and_grad(density)), jax.device_put((teacher.rows, X, y))
    return lambda: jax.block_until_ready(evaluate(*arguments))


def units() -> dict[str, float]:
    tasks = {"ours": fused(PAPER), "autodiff": autodiff(PAPER)}
    tasks |= {
        f"`{name}`": fused(replace(PAPER, likelihood=name)) for name in ("student-t:3", "logistic")
    }
    tasks["deep"] = fused(replace(PAPER, d=100, n=25_000, inner=[100, 100]))
    seconds = interleaved(tasks | {"unit": products(PAPER.n, PAPER.d, PAPER.k)}, rounds=15)
    return {name: seconds[name] / seconds["unit"] for name in tasks}


def measure(cache: Cache) -> Figures:
    return Figures([Table([{"": "Units"} | cache(units)])])
