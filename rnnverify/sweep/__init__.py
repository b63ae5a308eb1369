"""Checking many cases: choosing them, and running them on pytest-xdist's workers."""
