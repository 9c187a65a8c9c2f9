"""Interpolation, quadrature and approximation operators built from activation functions."""

from fem_relu.approximation.activations import relu, sigmoid, softplus, softswish, swish
from fem_relu.approximation.expansion import Expansion
from fem_relu.approximation.functions import Function
from fem_relu.approximation.matrices import value_matrix, weight_matrix
from fem_relu.approximation.methods import (
    BASES,
    Approximant,
    approximate,
    integrate,
    quadrature_weights,
)
from fem_relu.approximation.moduli import modulus_of_smoothness, zuo_cui_modulus
from fem_relu.approximation.norms import lp_error
from fem_relu.approximation.samples import Samples
from fem_relu.approximation.tables import read_samples

__all__ = [
    "BASES",
    "Approximant",
    "Expansion",
    "Function",
    "Samples",
    "approximate",
    "integrate",
    "lp_error",
    "modulus_of_smoothness",
    "quadrature_weights",
    "read_samples",
    "relu",
    "sigmoid",
    "softplus",
    "softswish",
    "swish",
    "value_matrix",
    "weight_matrix",
    "zuo_cui_modulus",
]
