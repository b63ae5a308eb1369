"""The `@cuda.jit` kernels. These functions need a GPU and never fall back; `host` needs none.

`general` and `tuned` have the same four functions and force a path.
"""

from rnnverify.cuda import general, host, tuned
from rnnverify.cuda.automatic import backward_data, backward_weights, forward, inference, run_many
from rnnverify.cuda.runtime.devices import Unavailable, device_count, device_name, is_available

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
