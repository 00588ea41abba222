"""What a run's numbers leave in doubt, and what would help one that has not converged."""

from collections.abc import Iterator

import numpy as np

from bayes_fl.posterior._options import Options

_MAX_RHAT = 1.1  # of any one of many overlaps
_FLOAT32_NOISE = 1e-5  # a tenth of the smallest noise variance at which float32 has been checked


def remarks(options: Options, noise_var: float, rhats: np.ndarray, converged: bool) -> Iterator[str]:
    """`rhats` are those of each feature's overlap."""
    if (unsettled := np.flatnonzero(rhats > _MAX_RHAT) + 1).size and converged:
        named = ", ".join(map(str, unsettled[:8])) + f" and {unsettled.size - 8} more" * (unsettled.size > 8)
        yield (
            f"the chains disagree on the overlap of feature(s) {named}, with R-hat up to {np.nanmax(rhats):.2f}: "
            "those overlaps have not converged, and error_se leaves out the doubt about them"
        )
    if rounded := options.dtype == "float32" and noise_var < _FLOAT32_NOISE:
        yield f"float32 may not resolve a noise variance of {noise_var:g}: use dtype float64"
    if converged or rounded:
        return
    if options.step_size is not None:
        yield f"step_size was fixed at {options.step_size:g}: let the run tune it, before you raise the budget"
    elif options.start == "random":
        yield "chains from random starts often stay in different modes, however large the budget"
    else:
        yield f"the budget of {options.budget:,} gradients ran out: raise it"
