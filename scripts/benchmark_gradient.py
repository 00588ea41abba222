"""Time per gradient at the paper's size, against the unit and against plain autodiff."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
from numpyro.infer.util import log_density

from bayes_fl import numpyro_model
from bayes_fl.numerics import COMPILER_OPTIONS
from bayes_fl.posterior import PosteriorTarget, make_target, whitening
from scripts._measure import PAPER, describe_machine, interleaved, products

REPEATS = 6


def main() -> None:
    (teacher, X, y), model = PAPER.draw(), PAPER.model
    position = np.linalg.solve(whitening(model, *X.shape), teacher.rows).astype("float32")
    evaluate = jax.jit(PosteriorTarget.evaluate, compiler_options=COMPILER_OPTIONS)
    fused = partial(evaluate, make_target(model, X, y, "float32"), position)

    def plain(rows: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        known = {"readouts": teacher.readouts, "activation": teacher.activation, "noise_var": PAPER.noise_var}
        return log_density(numpyro_model, (X, y), known, {"weights": rows})[0]

    autodiff = partial(jax.jit(jax.value_and_grad(plain)), *jax.device_put((teacher.rows, X, y)))

    def on_threads(gradient: Callable[[], object], threads: int) -> Callable[[], object]:
        def chain(_: int) -> None:
            for _ in range(REPEATS // threads):
                jax.block_until_ready(gradient())

        return lambda: list(pool.map(chain, range(threads)))

    with ThreadPoolExecutor(2) as pool:
        seconds = interleaved(
            {
                "NumPy's two products (1 unit)": products(PAPER.n, PAPER.d, PAPER.k, REPEATS),
                "ours, two chains, as sample runs": on_threads(fused, 2),
                "ours, one chain": on_threads(fused, 1),
                "plain autodiff, two chains": on_threads(autodiff, 2),
                "plain autodiff, one chain": on_threads(autodiff, 1),
            },
            rounds=15,
        )
    print(describe_machine())
    unit = next(iter(seconds.values()))
    for name, value in seconds.items():
        print(f"{name:36}{1000 * value / REPEATS:6.1f} ms {value / unit:6.2f} units")


if __name__ == "__main__":
    main()
