import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fem_relu.errors import InputError
from fem_relu.expressions import derivative, evaluate, parse, symbol
from fem_relu.expressions.functions import UNARY
from fem_relu.expressions.jumps import find_jumps
from fem_relu.expressions.separation import separate

NAMES = ["x", "y"]
BOX = {"x": (0.0, 1.0), "y": (0.0, 1.0)}
SAMPLES = {name: np.linspace(0.01, 0.99, 20) for name in NAMES}
GRID = {"x": SAMPLES["x"][:, None], "y": SAMPLES["y"]}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^-1", 0.5),
        ("2^3^2", 512),
        ("2*3^2 + 1", 19),
        ("1 - 2 - 3", -4),
        ("8/4/2", 1),
        ("7 % 4", 3),
        ("0 < x < 0.4 or not y > 1", 1),
        ("0 < x < 0.4", 0),
        ("(x > 0) + (y > 0)", 2),
        ("min(3, x, y)", 0.25),
        ("where(x > 0, 1, sqrt(-1))", 1),
        ("diff(x^3*y, x, 2)", 0.75),
        ("sum(n, 1, 6, 2, n*x)", 4.5),
        ("sum(n, 0, 1, 0.1, n)", 5.5),
    ],
)
def test_formulas_mean_what_they_do_on_paper(text, value):
    assert evaluate(parse(text, NAMES), {"x": 0.5, "y": 0.25}) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause", "column"),
    [
        ("2x", "'\\*' is missing", 2),
        ("sin x", "needs brackets", 1),
        ("1 + xy", "x\\*y", 5),
        ("1 \N{MINUS SIGN} x", "write '-'", 3),
        ("x\N{SUPERSCRIPT TWO}", "\\^2", 2),
        ("0,5*x", "decimals", 2),
        ("sqr(x)", "did you mean 'sqrt'", 1),
        ("diff(x, x, 0)", "1 or more", 12),
        ("(1 + x", "expected '\\)'", 7),
        ("__import__('os')", "unknown function", 1),
        ("(" * 100 + "x", "nested", 62),
    ],
)
def test_slips_are_pointed_at(text, cause, column):
    with pytest.raises(InputError, match=f"{cause}.*at column {column}\n"):
        parse(text, NAMES)


def test_a_long_sum_needs_no_recursion():
    total = parse(" + ".join(f"{i}*x" for i in range(3000)), NAMES)
    assert evaluate(derivative(total, symbol("x")), {"x": 1}) == 3000 * 2999 / 2


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"xy+-*/^(),<1.e2 ", "sin", "diff", "where", "and", "é"])))
def test_any_text_gives_a_value_or_our_own_error(pieces):
    try:
        expression = parse("".join(pieces), NAMES)
    except InputError:
        return
    assert evaluate(expression, GRID).shape == (20, 20)


@pytest.mark.parametrize(
    "text",
    [f"{name}({'2 + ' if name == 'acosh' else ''}x*y)" for name in UNARY]
    + ["x^y", "y^x", "x/(1 + x*y)", "hypot(x, y)", "atan2(y, x)", "max(x, 0.5)", "min(x^2, 0.3)"],
)
def test_derivatives_agree_with_differences(text):
    expression, step = parse(text, NAMES), 1e-7
    ahead, behind = (evaluate(expression, {**GRID, "x": GRID["x"] + s}) for s in (step, -step))
    slope = evaluate(derivative(expression, symbol("x")), GRID)
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "rank"),
    [
        ("3*sin(x)*cos(y)/(1 + y)", 1),
        ("exp(-5*((x - 0.5)^2 + (y - 0.5)^2))", 1),
        ("1 + x + y + x^2", 2),
        ("sin(2*x + 3*y + 1)", 2),
        ("(x - y)^2", 3),
        ("where(x < 0.5 and y < 0.3, 2, 0)", 1),
        ("where(x < 0.5, y, 2)", 2),
    ],
)
def test_separation_keeps_the_values(text, rank):
    expression = parse(text, NAMES)
    products = separate(expression, SAMPLES)
    assert len(products) == rank
    total = sum(evaluate(product.expression(), GRID) for product in products)
    np.testing.assert_allclose(total, evaluate(expression, GRID), atol=1e-13)


@pytest.mark.parametrize(
    "text", ["exp(x*y)", "exp(1000*(x + y - 2))", "(1e6 + x)*(1e6 + y) - (1e6 + y^2)*(1e6 + x^2)"]
)
def test_separation_declines_what_it_would_spoil(text):
    assert separate(parse(text, NAMES), SAMPLES) is None


@pytest.mark.parametrize(
    ("text", "planes", "curved"),
    [
        ("where(x < 1/3, 1, 4)", [1 / 3], False),
        ("where(abs(x - 0.3) < 1e-6, 1, 4)", [0.3 - 1e-6, 0.3 + 1e-6], False),
        ("max(abs(x - 0.5), abs(y - 0.5)) < 0.01", [0.49, 0.51], False),
        ("hypot(x*cos(y), x*sin(y)) < 0.7", [0.7], False),
        ("floor(3*x)", [1 / 3, 2 / 3], False),
        ("hypot(x - 0.5, y - 0.5) < 0.3", [], True),
    ],
)
def test_jumps_are_found(text, planes, curved):
    jumps = find_jumps([parse(text, NAMES)], BOX, kinks=False)
    np.testing.assert_allclose(jumps.planes["x"], planes, rtol=1e-14)
    assert jumps.curved == curved


@pytest.mark.parametrize(
    "text", ["sin(6*x + 3*y^2)*cos(5*y - 2*x)", "exp(cos(pi*(x - y) + 1))", "sin(x*y + x)"]
)
def test_a_large_grid_gives_what_its_points_do_one_by_one(text):
    x, y = np.meshgrid(np.linspace(0, 1, 300), np.linspace(-2, 1, 200), sparse=True)
    scattered = dict(zip(NAMES, np.broadcast_arrays(x, y), strict=True))
    expression = parse(text, NAMES)
    np.testing.assert_allclose(
        evaluate(expression, {"x": x, "y": y}), evaluate(expression, scattered), atol=1e-14
    )
