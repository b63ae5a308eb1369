"""Correct and faulty kernels of recurrences, and how often the verdict tells them apart."""
