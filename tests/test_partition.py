"""A block's short axes carry the whole axis's functions, and each function has one owner."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fem_relu.basis import Axis, Space
from fem_relu.distributed.axes import (
    distances,
    interpolation_reach,
    matching_functions,
    thinned,
    window,
)
from fem_relu.distributed.partition import Numbering, arrange, block_of, owned_count


@st.composite
def runs_of_axes(draw, most=40, name="x"):
    cells, random = draw(st.integers(3, most)), np.random.default_rng(draw(st.integers(0, 99)))
    knots = np.cumsum(random.uniform(0.5, 1.5, cells + 1))
    breaks = random.choice(knots[:-1], draw(st.integers(0, 2)))
    periodic = draw(st.booleans())
    axis = Axis(knots, draw(st.integers(1, 4)), breaks=breaks, periodic=periodic, name=name)
    start = draw(st.integers(0, cells - 1))
    return axis, slice(start, draw(st.integers(start + 1, min(cells, start + 8))))


@given(runs_of_axes())
def test_a_window_has_the_same_functions(drawn):
    axis, run = drawn
    part = window(axis, run)
    points = part.subdivided(3)[:-1]
    folding = np.eye(axis.size)[(axis.first[run.start] + np.arange(part.size)) % axis.size]
    for order in (0, 1):
        own = part.matrix(points, order) @ folding
        np.testing.assert_allclose(own, axis.matrix(points, order).toarray(), atol=1e-13)


@given(runs_of_axes(most=200))
def test_a_thinned_axis_interpolates_as_the_whole_does(drawn):
    axis, run = drawn
    away = distances(axis, run)
    part = thinned(axis, away <= 2 * axis.degree + 1 + interpolation_reach(axis, run))
    theirs, ours = matching_functions(axis, part, np.flatnonzero(away == 0))
    own, whole = (line.interpolate(np.sin(2.3 * line.greville)) for line in (part, axis))
    np.testing.assert_allclose(own[theirs], whole[ours], atol=1e-11)


@given(runs_of_axes(), runs_of_axes(name="y"), st.sampled_from([1, 2, 3, 4, 6, 9]))
def test_each_rank_owns_the_next_run_of_numbers(first, second, ranks):
    space = Space([first[0], second[0]])
    runs = arrange(space.cells, ranks)
    numbering, numbers = Numbering(space, runs), []
    for rank in range(ranks):
        block = zip(space, block_of(runs, rank), strict=True)
        lines = [axis.first[run.start] + np.arange(owned_count(axis, run)) for axis, run in block]
        numbers += numbering(lines).ravel().tolist()
    assert numbers == list(range(space.size))


def test_blocks_are_as_near_cubes_as_the_ranks_allow():
    assert list(map(len, arrange([1000] * 3, 1000))) == [10, 10, 10]
    assert list(map(len, arrange([100, 40, 7], 6))) == [3, 2, 1]
    assert arrange([2, 2], 3) is None
