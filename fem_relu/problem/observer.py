"""How long work tells its caller what is going on, without printing or writing anything itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fem_relu.problem.result import Result


class Observer:
    """Ignores everything. Override what you want to see."""

    def progress(self, label: str, fraction: float | None = None) -> None:
        """Some stage is under way, and `fraction` of it is done, if that is known."""

    def frame(self, result: "Result") -> None:  # noqa: UP037 - inspect.signature would evaluate it
        """A problem in time has reached one of its frames, at `result.time`."""

    @property
    def wants_frames(self) -> bool:
        """A frame that nobody looks at need not be built."""
        return type(self).frame is not Observer.frame
