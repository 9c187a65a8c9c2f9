"""Splines on tensor grids: stated in powers of ReLU, computed in B-splines."""

from fem_relu.basis.axis import MAX_DEGREE, Axis
from fem_relu.basis.relu import ReluBasis
from fem_relu.basis.space import Space
from fem_relu.basis.spline import Spline
from fem_relu.basis.tensor import along, apply

__all__ = ["MAX_DEGREE", "Axis", "ReluBasis", "Space", "Spline", "along", "apply"]
