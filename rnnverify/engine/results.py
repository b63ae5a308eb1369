"""What the passes return."""

import threading
from dataclasses import dataclass, field
from typing import Any

from rnnverify.engine.problem import Kernels, Problem
from rnnverify.layouts import Reserve, Workspace


@dataclass(slots=True)
class Saved:
    """What a later pass needs from an earlier one."""

    engine: str
    kernels: Kernels
    problem: Problem
    padding: float
    state_suffix: tuple[int, ...]
    # Taken, and never released, by the pass that rewrites a GRU's buffers.
    rewritten: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False)
class Outputs:
    y: Any
    hy: Any
    cy: Any
    path: str  # Which kernels ran.


@dataclass(frozen=True, eq=False)
class Run(Outputs):
    reserve: Reserve
    saved: Saved = field(repr=False)


@dataclass(frozen=True, eq=False)
class Gradients:
    dx: Any
    dhx: Any
    dcx: Any
    workspace: Workspace
    saved: Saved = field(repr=False)
