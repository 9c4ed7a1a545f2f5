"""Array types, and the arithmetic that several methods share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Outcomes = NDArray[np.int8]


def ratio(totals: Floats | Ints, counts: Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    quotients: Floats = np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)
    return quotients


def log_likelihood(passes: Floats | Ints, failures: Floats | Ints, rates: Floats) -> Floats:
    return np.asarray(passes * np.log(rates) + failures * np.log1p(-rates))
