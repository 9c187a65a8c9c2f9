"""What a problem's data say about the order at which its error can fall."""

from enum import Enum

from fem_relu.expressions import Operation, walk
from fem_relu.expressions.jumps import find_jumps
from fem_relu.problem.setup import Setup

PRINCIPAL_KEYS = tuple(f"equation.{key}" for key in ("diffusion", "young", "poisson", "rigidity"))


class Smoothness(Enum):
    """What no choice of knots can follow. Corners and aligned jumps do not count: knots can."""

    SMOOTH = "smooth"
    FRONT = "front"
    """The data jump or kink along a curve, or a contact set ends on one."""
    STAIRCASE = "staircase"
    """The domain, or the material, has a curved edge, which the grid moves by up to a cell."""

    def order(self, degree: int) -> int:
        """The order of the L2 error."""
        return {Smoothness.FRONT: 2, Smoothness.STAIRCASE: 1}.get(self, degree + 1)


def smoothness_of(setup: Setup) -> Smoothness:
    scope, box = setup.scope, setup.domain.bounds
    # A bound seldom acts at the edge of its region, but a value always does.
    held = [
        f"constraint[{index}].where"
        for index, entry in enumerate(setup.tables.constraint)
        if not entry.given("lower", "upper") or entry.given("integral")
    ]
    keys = ("domain.keep", *PRINCIPAL_KEYS, *held)
    shapes = [formula for key, formula in scope.formulas.items() if key.startswith(keys)]
    if find_jumps(shapes, box, kinks=False).curved:
        return Smoothness.STAIRCASE
    in_volume = [
        formula
        for key, formula in scope.formulas.items()
        if key.startswith("equation") and formula in scope.data
    ]
    has_contact = any(
        entry.given("lower", "upper") and not entry.given("at", "integral", "on")
        for entry in setup.tables.constraint
    )
    kinks = [
        node.operands[0] < (0 if node.name == "abs" else node.operands[1])
        for node in walk(*in_volume)
        if isinstance(node, Operation) and node.name in ("abs", "min", "max")
    ]
    if has_contact or find_jumps([*in_volume, *kinks], box, kinks=False).curved:
        return Smoothness.FRONT
    return Smoothness.SMOOTH
