"""Hermite expansions, quadrature, matrix denoising and sums over blocks of data. Nothing here is about networks."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.numerics._arrays import BLOCK, Array, second_moment, unit_rows
    from bayes_fl.numerics._binning import merge_in_log_bins
    from bayes_fl.numerics._blocks import Blocks, block_size, matmul, sum_over_blocks, to_blocks
    from bayes_fl.numerics._device import COMPILER_OPTIONS, accelerator_memory, on_accelerator
    from bayes_fl.numerics._hermite import (
        hermite_coefficients,
        hermite_polynomials,
        monic_series,
        quadrature,
    )
    from bayes_fl.numerics._matrix_denoising import MatrixDenoising, matrix_denoising
    from bayes_fl.numerics._normality import departure_from_normal
    from bayes_fl.numerics._threads import ThreadMap, jax_threads
