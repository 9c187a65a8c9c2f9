"""The usual functions, of numbers, expressions and fields, and entry by entry of vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fem_relu.assembly.forms import require_condition
from fem_relu.assembly.notation import tensor
from fem_relu.expressions import call, symbol

t = symbol("t")
"""The time."""


def _entrywise(name: str, count: int = 1) -> Callable[..., Any]:
    each = np.frompyfunc(partial(call, name), count, 1)

    def function(*arguments: Any) -> Any:
        if len(arguments) != count:
            raise TypeError(f"{name} takes {count} arguments, not {len(arguments)}")
        return each(*map(tensor, arguments))

    function.__name__ = function.__qualname__ = name
    return function


sin, cos, tan, asin, acos, atan = map(_entrywise, ["sin", "cos", "tan", "asin", "acos", "atan"])
sinh, cosh, tanh, erf = map(_entrywise, ["sinh", "cosh", "tanh", "erf"])
exp, log, sqrt, sign = map(_entrywise, ["exp", "log", "sqrt", "sign"])
atan2, hypot, minimum, maximum = (_entrywise(name, 2) for name in ["atan2", "hypot", "min", "max"])
_choose = _entrywise("where", 3)


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose by a condition such as `(x > 0) & (y < 1)`. The other branch may be undefined."""
    require_condition(condition)
    return _choose(condition, if_true, if_false)
