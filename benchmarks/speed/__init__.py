"""Every speed target, measured beside its peer: `python -m benchmarks.speed`."""
