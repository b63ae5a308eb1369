"""The `@cuda.jit` kernels. These functions need a GPU and never fall back; `host` needs none.

`general` and `tuned` have the same four functions and force a path.
"""

from rnnverify.cuda import engines, host
from rnnverify.cuda.devices import Unavailable, device_count, device_name, is_available
from rnnverify.cuda.engines import run_many

general = engines.engine_with(engines.general_kernels)
tuned = engines.engine_with(engines.tuned_kernels)
_AUTOMATIC = engines.engine_with(engines.automatic_kernels)

inference = _AUTOMATIC.inference
forward = _AUTOMATIC.forward
backward_data = _AUTOMATIC.backward_data
backward_weights = _AUTOMATIC.backward_weights

__all__ = [
    "Unavailable",
    "backward_data",
    "backward_weights",
    "device_count",
    "device_name",
    "forward",
    "general",
    "host",
    "inference",
    "is_available",
    "run_many",
    "tuned",
]
