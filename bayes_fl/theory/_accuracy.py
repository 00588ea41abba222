"""How far each form of the theory has been found to lie from sampled posteriors. docs/theory.md has the runs."""

from collections.abc import Iterator

EXACT = "for large d; one instance's optimum scatters about it by sqrt(2 / (k_c d))"
QUADRATIC = "an approximation, since c_2 != 0"
PURELY_QUADRATIC = "the error is the universal one, which is exact at large d; the overlaps and k_c are approximate"
CORRELATED = "an approximation"
UNSETTLED = "the iteration had not settled when it was stopped, as can happen at a transition with almost no noise"

_FEW_DIMENSIONS = 20


def input_warnings(effective_dimension: float, real: bool) -> Iterator[str]:
    if real:
        yield "the theory takes the rows for Gaussian inputs of the same covariance"
    if effective_dimension < _FEW_DIMENSIONS:
        yield (
            f"the inputs' effective dimension, (tr C)^2 / tr C^2, is only {effective_dimension:.1f} and the theory "
            "needs it to be large: sample the optimum to be sure"
        )
