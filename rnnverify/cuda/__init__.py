"""The CUDA engine."""

from rnnverify.cuda import host

__all__ = ["host"]
