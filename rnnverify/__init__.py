"""Tells you whether an RNN, LSTM or GRU kernel is right and, if not, where."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the pytest plugin costs an unrelated test run nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
