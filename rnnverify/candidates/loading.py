"""Objects that the user names as "module:object"."""

import os
import sys
from pkgutil import resolve_name
from typing import Any


def load_object(what: str, name: str) -> Any:
    """The module is also looked for in the current folder, and may be written as a path below it."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module, _, attribute = name.partition(":")
    try:
        return resolve_name(f"{module.removeprefix('./').removesuffix('.py').replace('/', '.')}:{attribute}")
    except (Exception, SystemExit) as error:  # A script that exits with 0 must not end the run as green.
        raise ValueError(f"{what} {name!r} cannot be loaded: {type(error).__name__}: {error}") from error
