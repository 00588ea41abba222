"""How far each form of the theory lies from sampled posteriors, as the manual reports it."""

from collections.abc import Iterator

from bayes_fl.verdict import Finding

EXACT = "for large d; one instance's optimum scatters about it by sqrt(2 / (k_c d))"
QUADRATIC = (
    "approximate, since c_2 != 0: for ReLU and GeLU at d = 50 to 150, the error was from 11% below to 10% above "
    "the mean of sampled optima, and up to 20% off for a single teacher"
)
PURELY_QUADRATIC = "the error is the universal one, which is exact at large d; the overlaps and k_c are approximate"
CORRELATED = (
    "approximate, since the inputs are not white: for tanh2 at d = 50 to 100 and effective dimensions of 12 or more, "
    "the error was 6 to 14% above the mean of sampled optima for Gaussian inputs, and 38% above it for the digits"
)
CLASSES = (
    "approximate, since the law of the student's output is not known exactly: for tanh2 at d = 100, the error was 4 to "
    "8% above the mean of sampled optima"
)
DEEP = "for large widths; at a width of 50, the error was 2 to 3% below the mean of sampled ones"
CONJECTURE = (
    "a conjecture, since the readouts of this deep teacher differ: at widths of 40 and 80, the mean of sampled optima "
    "was 2 to 15% above its error"
)
UNSETTLED = Finding(
    "theory_unsettled",
    "the iteration had not settled when it was stopped, as can happen at a transition with almost no noise",
)

_FEW_DIMENSIONS = 20


def input_warnings(effective_dimension: float, real: bool) -> Iterator[Finding]:
    if real:
        yield Finding(
            "theory_inputs", "the theory takes the rows for Gaussian inputs of the same covariance"
        )
    if effective_dimension < _FEW_DIMENSIONS:
        yield Finding(
            "theory_inputs",
            f"the inputs' effective dimension, (tr C)^2 / tr C^2, is only {effective_dimension:.1f} and the theory "
            "needs it to be large: sample the optimum to be sure",
        )
