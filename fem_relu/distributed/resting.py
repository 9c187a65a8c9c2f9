"""Find a cut domain in which nothing flows, such as a sample with no path across."""

from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.distributed.sharing import Exchange, Functions
from fem_relu.solvers.pieces import label_cells, labels_under_functions


class CellPieces:
    """The pieces of a block's cells that are joined across faces, and their links to other blocks.

    Arrays have an entry for each piece, from 1, and one at each end for a function that has none.
    """

    def __init__(self, functions: Functions) -> None:
        block, around, self._team = functions.block, functions.block.around, functions.team
        self.labels, self.count = label_cells(block)
        lines, shape = [], []
        for edges in block.edges.values():
            every = self._team.union(edges)
            lines.append(np.searchsorted(every, edges[:-1]))
            shape.append(len(every) - 1)
        self.cell_numbers = np.ravel_multi_index(np.ix_(*lines), shape)

        # The two cells at a face between blocks give it the same number.
        numbers, touching, total = [], [], 0
        steps = zip(around.whole.space, around.partition, around.runs, strict=True)
        for index, (axis, runs, run) in enumerate(steps):
            planes = [*shape[:index], len(runs) + (not axis.periodic), *shape[index + 1 :]]
            for end in (0, 1):
                across = [*lines[:index], np.array([runs.index(run) + end]), *lines[index + 1 :]]
                numbers.append(
                    total + np.ravel_multi_index(np.ix_(*across), planes, "wrap").ravel()
                )
                touching.append(self.labels.take(-end, index).ravel())
            total += prod(planes)
        self._touching = np.concatenate(touching)
        self._faces = Exchange(self._team, np.concatenate(numbers), -(-total // self._team.size))

    def highest(self, labels: Array, values: Array) -> Array:
        """For each piece, the highest of the values with its label, or given to it in any block."""
        found = np.full(self.count + 2, -np.inf)
        np.maximum.at(found, labels, values.astype(float))
        while True:
            found[0], before = -np.inf, found[1:].copy()
            np.maximum.at(found, self._touching, self._faces.max(found[self._touching]))
            if not self._team.any((found[1:] > before).any()):
                found[0] = -np.inf
                return found


def levels_at_rest(functions: Functions, held: Array, values: Array) -> Array | None:
    """If no piece is held at two different values, the one value of each function's piece.

    As in a serial run, pieces that meet only at an edge or a corner count as apart. A function
    that several share stands for the first and the last, in the order of their first cells.
    """
    pieces = CellPieces(functions)
    count, team = pieces.count, functions.team
    firsts = -pieces.highest(pieces.labels.ravel(), -pieces.cell_numbers.ravel())
    order = np.concatenate([[0], 1 + np.argsort(firsts[1:-1]), [count + 1]])
    ranked = np.argsort(order)[pieces.labels]
    lowest, highest = (order[own] for own in labels_under_functions(functions.block, ranked, count))
    is_first = (highest > 0) & (-firsts[lowest] == functions.max(-firsts[lowest]))
    last = np.where(highest > 0, firsts[highest], -np.inf)
    is_last = (highest > 0) & (last == functions.max(last))

    labels = np.concatenate([lowest[held & is_first], highest[held & is_last]])
    wanted = np.concatenate([values[held & is_first], values[held & is_last]])
    levels, least = pieces.highest(labels, wanted), -pieces.highest(labels, -wanted)
    if team.any((levels[labels] - least[labels] > 4 * np.spacing(np.abs(wanted))).any()):
        return None
    solution = np.zeros(held.shape)
    for counts, label in [(is_first, lowest), (is_last, highest)]:
        level = functions.max(np.where(counts, levels[label], -np.inf))
        solution = np.where(np.isfinite(level), level, solution)
    return np.where(held, values, solution)
