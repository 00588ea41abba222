"""A mean and its standard error, with the digits that the error supports."""

import math

import pandas as pd


def with_error(mean: float, se: float = 0.0, latex: bool = False) -> str:
    """Both end at the error's first digit, or at its second if the first is 1 or 2. A mean alone has three digits."""
    if pd.isna(mean):
        return ""
    se = 0.0 if pd.isna(se) or se < 1e-7 * abs(mean) else se  # equal values can differ by rounding
    size = max(abs(mean), se)
    power = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    shift = 0 if -5 <= power < 7 else power
    alone = 0 if float(mean).is_integer() and not shift else 2 - power
    decimals = -math.floor(math.log10(se / 3)) if se else alone
    parts = [
        f"{round(value, decimals) / 10.0**shift:z.{max(0, decimals + shift)}f}"
        for value in (mean, se)
    ]
    text = (r" \pm " if latex else " \u00b1 ").join(parts[: 1 + bool(se)])
    if shift:
        text = (f"({text})" if se else text) + (
            rf" \times 10^{{{shift}}}" if latex else f"e{shift}"
        )
    return f"${text}$" if latex else text
