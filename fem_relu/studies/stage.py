"""One solve among many, as its caller's observer sees it."""

from fem_relu.problem.observer import Observer


class Stage(Observer):
    """Passes on progress under one label, and holds back the frames of a trial solution."""

    def __init__(self, observer: Observer, label: str, done: float | None = None) -> None:
        self.observer, self.label, self.done = observer, label, done
        observer.progress(label, done)

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.observer.progress(
            f"{self.label}; {label}", fraction if self.done is None else self.done
        )
