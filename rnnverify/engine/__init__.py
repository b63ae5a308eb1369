"""What the engines share: checking arguments, moving data to packed rows and back, and the result types."""

from rnnverify.engine.front import Engine
from rnnverify.engine.problem import Kernels, Problem
from rnnverify.engine.results import Gradients, Outputs, Run
from rnnverify.engine.spaces import HOST, HostSpace, Space

__all__ = ["HOST", "Engine", "Gradients", "HostSpace", "Kernels", "Outputs", "Problem", "Run", "Space"]
