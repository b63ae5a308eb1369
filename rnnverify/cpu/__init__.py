"""The reference: `@njit` emulators with MIOpen's reserve and workspace."""

from rnnverify.cpu.emulator import Emulator
from rnnverify.engine import HOST, Engine

_EMULATOR = Emulator()
_ENGINE = Engine("cpu", lambda x: HOST, lambda problem: _EMULATOR)

inference = _ENGINE.inference
forward = _ENGINE.forward
backward_data = _ENGINE.backward_data
backward_weights = _ENGINE.backward_weights

__all__ = ["backward_data", "backward_weights", "forward", "inference"]
