"""Exact results and twins for a case, behind one protocol."""
