"""What the general and the tuned path share as an engine's `Kernels`."""

from abc import ABC, abstractmethod

from rnnverify.engine import Problem
from rnnverify.engine.passes import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD


def path_name(path: str, *details: str) -> str:
    details = tuple(filter(None, details))
    return f"{path} ({', '.join(details)})" if details else path


class PassRunner(ABC):
    """Kernels that run every pass in the same way."""

    path: str

    @abstractmethod
    def run(self, name: str, problem: Problem) -> None: ...

    def forward(self, problem: Problem) -> None:
        self.run(FORWARD, problem)

    def backward_data(self, problem: Problem) -> None:
        self.run(BACKWARD_DATA, problem)

    def backward_weights(self, problem: Problem) -> None:
        self.run(BACKWARD_WEIGHTS, problem)
