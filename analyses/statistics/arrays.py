"""The kinds of array that the statistics take."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int64]
"""Labels, as small integers that are not negative."""
