"""Expand sin(a + b), so that on a tensor grid no sine is taken at every point."""

from typing import TypeGuard

from fem_relu.expressions.tree import ONE, ZERO, Constant, Expression, Operation, call, walk


def with_angles_split(expressions: list[Expression]) -> list[Expression]:
    """The same functions, with each sine or cosine of a + b expanded where a and b span fewer axes.

    A sine costs fifty products, so this pays whenever a and b are read on smaller arrays.
    """
    rebuilt: dict[Expression, Expression] = {}
    for node in walk(*expressions):
        if isinstance(node, Operation):
            operands = [rebuilt.get(operand, operand) for operand in node.operands]
            if node.name in ("sin", "cos") and (halves := _halves(operands[0])):
                (sin_a, sin_b), (cos_a, cos_b) = (
                    [call(f, x) for x in halves] for f in ("sin", "cos")
                )
                is_sine = node.name == "sin"
                rebuilt[node] = (
                    sin_a * cos_b + cos_a * sin_b if is_sine else cos_a * cos_b - sin_a * sin_b
                )
            elif any(operand in rebuilt for operand in node.operands):
                rebuilt[node] = call(node.name, *operands)
    return [rebuilt.get(expression, expression) for expression in expressions]


def _halves(angle: Expression) -> tuple[Expression, Expression] | None:
    addends: list[Expression] = []
    pending: list[tuple[Expression, Expression]] = [(ONE, angle)]
    while pending and len(angle.names) > 1 and len(addends) < 32:
        factor, node = pending.pop()
        name, (left, right) = (node.name, node.operands) if _is_binary(node) else ("", (ONE, ONE))
        if name in ("+", "-"):
            pending += [(factor, left), (factor if name == "+" else -factor, right)]
        elif name == "*" and isinstance(left, Constant):
            pending.append((factor * left, right))
        else:
            addends.append(factor * node)
    for axis in [] if pending else sorted(angle.names):
        a = sum((part for part in addends if axis in part.names), ZERO)
        b = sum((part for part in addends if axis not in part.names), ZERO)
        if a.names < angle.names:
            return a, b
    return None


def _is_binary(node: Expression) -> TypeGuard[Operation]:
    return isinstance(node, Operation) and len(node.operands) == 2
