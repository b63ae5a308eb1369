"""Defaults that the command line and the pytest plugin share. Importing them loads nothing."""

MAX_INCONCLUSIVE = 0.05
MAX_UNSUPPORTED = 0.25
TIMEOUT = 60.0
