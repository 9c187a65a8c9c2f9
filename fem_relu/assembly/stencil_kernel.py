"""The compiled product of a stencil with a vector. Importing this module loads Numba."""

from numba import njit

from fem_relu.arrays import Array

BLOCK = 1024


@njit(cache=True, nogil=True, fastmath=True)
def add_band_products(
    bands: Array, table: Array, vector: Array, total: Array, start: int, stop: int
) -> None:
    """total[i] += sum of bands[band, i + shift] vector[i + offset], for start <= i < stop."""
    for first in range(start, stop, BLOCK):
        for entry in range(len(table)):
            band, shift, offset = table[entry]
            low = max(first, -shift, -offset)
            high = min(first + BLOCK, stop, len(vector) - offset)
            if low < high:
                weights = bands[band, low + shift : high + shift]
                source, target = vector[low + offset : high + offset], total[low:high]
                for i in range(high - low):
                    target[i] += weights[i] * source[i]
