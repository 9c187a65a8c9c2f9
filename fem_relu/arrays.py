"""Names for the array types that pass between layers."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Sparse = Any
"""A SciPy sparse array."""
type Matrix = Any
"""A two-dimensional NumPy array, a SciPy sparse array or a `BandMatrix`."""
