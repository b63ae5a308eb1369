"""Limits, comparison, locating, explaining and shrinking."""
