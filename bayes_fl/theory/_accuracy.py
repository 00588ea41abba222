"""How far each form of the theory has been found to lie from sampled posteriors. docs/theory.md has the runs."""

EXACT = "for large d; one instance's optimum scatters about it by sqrt(2 / (k_c d))"
QUADRATIC = "an approximation, since c_2 != 0"
PURELY_QUADRATIC = "the error is the universal one, which is exact at large d; the overlaps and k_c are approximate"
UNSETTLED = "the iteration had not settled when it was stopped, as can happen at a transition with almost no noise"
CORRELATED = "an approximation"


def input_warnings(effective_dimension: float, real: bool) -> list[str]:
    return []
