"""Hermite expansions, quadrature, matrix denoising and sums over blocks of data.

Nothing here is about networks. Only the names from `_blocks` load JAX.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.numerics._arrays import (
        BLOCK,
        Array,
        departure_from_normal,
        merge_in_log_bins,
        row_blocks,
        second_moment,
        unit_rows,
    )
    from bayes_fl.numerics._blocks import (
        COMPILER_OPTIONS,
        Blocks,
        ThreadMap,
        accelerator_memory,
        block_size,
        compiling_ahead,
        jax_threads,
        matmul,
        on_accelerator,
        sum_over_blocks,
        to_blocks,
    )
    from bayes_fl.numerics._elimination import Narrowing, invertible_covariance, narrowings
    from bayes_fl.numerics._hermite import (
        hermite_coefficients,
        hermite_polynomials,
        monic_series,
        quadrature,
    )
    from bayes_fl.numerics._matrix_denoising import MatrixDenoising, matrix_denoising
