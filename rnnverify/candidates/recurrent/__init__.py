"""Kernels of a recurrence that is given as one step."""
