"""Build an interpolant and evaluate it at a million scattered points, beside NumPy and SciPy.

    python benchmarks/interpolation.py

Each time is the best of several in a warm process. A ratio is the fastest peer's time over ours.
The peers use one core and fem_relu uses all, so the ratio of processor times is printed too.
"""

import time
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline, NdBSpline, RegularGridInterpolator, make_interp_spline

from fem_relu.approximation import approximate

POINTS, REPEATS = 10**6, 3
CASES = [
    # Points along each axis, dimension, degree, spacing.
    (1001, 1, 1, "equal"),
    (1001, 1, 1, "uneven"),
    (10**6, 1, 1, "unsorted"),
    (10**6, 1, 3, "unsorted"),
    (21, 2, 1, "equal"),
    (1000, 2, 1, "equal"),
    (1000, 2, 1, "uneven"),
    (1000, 2, 3, "equal"),
    (21, 3, 1, "equal"),
    (100, 3, 1, "equal"),
    (100, 3, 1, "uneven"),
    (100, 3, 3, "equal"),
]


def ours(positions, values, degree, points):
    return approximate(values, points=positions, degree=degree)(*points.T)


def numpy_interp(positions, values, degree, points):
    return np.interp(points[:, 0], positions[0], values)


def regular_grid(positions, values, degree, points):
    return RegularGridInterpolator(positions, values)(points)


def cubic_spline(positions, values, degree, points):
    return CubicSpline(positions[0], values)(points[:, 0])


def nd_b_spline(positions, values, degree, points):
    """Fitted axis by axis, which is far quicker than SciPy's own fit in several dimensions."""
    knots = []
    for axis, x in enumerate(positions):
        spline = make_interp_spline(x, values, degree, axis=axis)
        values = np.moveaxis(spline.c, 0, axis)
        knots.append(spline.t)
    return NdBSpline(tuple(knots), values, degree)(points)


def after_sorting(peer, positions, values, degree, points):
    order = np.argsort(positions[0])
    return peer([positions[0][order]], values[order], degree, points)


def timed(work):
    """The result, and the least wall and processor times."""
    result, times = work(), []
    for _ in range(REPEATS):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return result, *np.min(times, axis=0)


def compare(count, dimension, degree, spacing):
    random = np.random.default_rng(0)
    x = np.linspace(0, 1, count)
    if spacing != "equal":
        x[1:-1] = np.sort(random.random(count - 2))
    if spacing == "unsorted":
        x = random.permutation(x)
    positions = [x] * dimension
    values = np.sin(3 * sum(np.ix_(*positions)))
    problem = (positions, values, degree, random.random((POINTS, dimension)))

    # NdBSpline walks through the knots one by one, and takes minutes when there are a million.
    peers = {"NdBSpline": nd_b_spline} if count < 10**4 else {}
    if dimension == 1 < degree:
        peers["CubicSpline"] = cubic_spline
    if degree == 1:
        peers["RegularGridInterpolator"] = regular_grid
    if degree == dimension == 1:
        peers["numpy.interp"] = numpy_interp
    if spacing == "unsorted":
        peers = {name: partial(after_sorting, peer) for name, peer in peers.items()}

    answer, wall, processor = timed(partial(ours, *problem))
    results = {name: timed(partial(peer, *problem)) for name, peer in peers.items()}
    for theirs, _, _ in results.values():
        np.testing.assert_allclose(answer, theirs, atol=1e-10)
    best = min(results, key=lambda name: results[name][1])
    _, peer_wall, peer_processor = results[best]
    print(
        f"| {count}^{dimension}, {spacing} | {degree} | {1e3 * wall:.0f} ms "
        f"| {best} {1e3 * peer_wall:.0f} ms | {peer_wall / wall:.1f} "
        f"| {peer_processor / processor:.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Samples | Degree | fem_relu | Fastest peer | Ratio | Ratio of processor times |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        compare(*case)
