"""Names for the array types that pass between layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any
"""A SciPy sparse array."""
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array, a SciPy sparse array or a `BandMatrix`."""
