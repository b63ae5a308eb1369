"""Telling the tests of `rv.parametrize` from others."""

from typing import Any

import pytest

MARKER = "rnn_cases"


def case_of(item: pytest.Item) -> Any:
    """None for other tests, and for the placeholder of an empty grid."""
    case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
    return case if hasattr(case, "wanted") and item.get_closest_marker(MARKER) else None
