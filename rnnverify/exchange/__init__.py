"""Cases out and results in, as files, for kernels that Python cannot call."""

from rnnverify.exchange.comparing import Compared, compare
from rnnverify.exchange.exporting import export

__all__ = ["Compared", "compare", "export"]
