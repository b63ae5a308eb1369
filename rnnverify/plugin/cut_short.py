"""Whether a test that ended in a skip had more to check."""

import ast
import linecache
import traceback
from collections.abc import Callable, Iterator
from typing import Any

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def has_more_to_check(error: BaseException, test: Callable[..., Any] | None) -> bool:
    """True if, in the test's own file, the error came from a loop or before a further `assert_correct`."""
    file = getattr(test, "__globals__", {}).get("__file__")
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__file__") == file
    ]
    tree = ast.parse("".join(linecache.getlines(file or "")))
    return any(any(_what_follows(tree, line)) for line in lines)


def _what_follows(node: ast.AST, line: int) -> Iterator[bool]:
    for _, value in ast.iter_fields(node):
        children = [
            child for child in (value if isinstance(value, list) else [value]) if hasattr(child, "end_lineno")
        ]
        for index, child in enumerate(children):
            if child.lineno <= line <= child.end_lineno:
                yield isinstance(child, _LOOPS)
                if not isinstance(child, ast.FunctionDef | ast.ClassDef):
                    yield any("assert_correct" in ast.unparse(later) for later in children[index + 1 :])
                yield from _what_follows(child, line)
