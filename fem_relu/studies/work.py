"""The work of a solve, counted from its size and its path so that every machine counts the same.

The prices are rough. They are fitted so that a unit takes about a microsecond on one core.
"""

from dataclasses import dataclass

from fem_relu.problem.result import Result

DIAGONALISED = ("fast-diagonalisation", "sine-transform")


@dataclass(frozen=True)
class Work:
    """`once` grows with the unknowns, `sweeps` with the iterations too, `calls` with them alone."""

    once: float
    sweeps: float = 0.0
    calls: float = 0.0
    stiffening: float = 0.0
    """The iterations, or steps, grow as this power of the unknowns."""

    def scaled(self, unknowns: float = 1, steps: float = 1) -> float:
        """The work with that many times the unknowns, and the steps that accuracy asks for."""
        iterations = steps * unknowns**self.stiffening
        return unknowns * self.once + iterations * (unknowns * self.sweeps + self.calls)


def work_of(result: Result) -> Work:
    space, system = result.mesh.space, result.system
    path, iterations = result.solver.method.split("+"), result.solver.iterations
    is_diagonalised = any(name in DIAGONALISED for name in path)
    # A diagonalisation works on the whole box, and needs no matrix.
    size = space.size * system.components
    entries = result.unknowns * system.components * (2 * space.degree + 1) ** space.dimension
    once = 0.5 * size if is_diagonalised else 0.3 * entries
    sweep = 0.3 * size if is_diagonalised else 0.015 * entries
    call = 150
    if {"newton", "active-set", "qp"} & set(path):
        # Each iteration is a solve of its own. In time it starts close to its answer.
        assembly = 0.1 * size * (space.degree + 1) ** space.dimension * ("newton" in path)
        sweep = assembly + sweep * (5 if result.time is None else 1)
        call = 1000 if result.setup.constraints else 450
    if result.time is None:
        # A block of modes has spare vectors, and keeping it orthogonal outweighs a cheap sweep.
        count = len(result.eigenvalues)
        modes = (count + 4) * (7 if is_diagonalised else 1) if count else 1
        # The finer the cells at a cut, the less it looks like the box that is diagonalised.
        stiffening = 1 / space.dimension if is_diagonalised and result.mesh.kept is not None else 0
        return Work(once, iterations * modes * sweep, iterations * call, stiffening)
    steps = result.answer.details["stepping"]["steps"]
    if not iterations or "krylov" in path:
        # The steps are taken in a basis of modes.
        once, sweep, call = once + iterations * sweep + 5 * size, 0.1 * size, 300
        iterations = steps
    # The steps of a wave follow the width of its cells.
    stiffening = 1 / space.dimension if system.time_order > 1 else 0
    return Work(once, iterations * sweep, iterations * call, stiffening)
