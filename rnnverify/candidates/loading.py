"""Objects that the user names as "module:object"."""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any


def load_object(what: str, name: str) -> Any:
    """The module is also looked for in the current folder, and may be written as a path."""
    module, _, attribute = name.rpartition(":")
    path = Path(module.removesuffix(".py"))
    folders, module = [os.getcwd()], ".".join(path.parts)
    if not all(part.isidentifier() for part in module.split(".")):  # It is in no package below this folder.
        folders, module = [*folders, str(path.parent.resolve())], path.name
    elif len(path.parts) > 1 and not (path.parent / "__init__.py").exists():
        folders.append(str(path.parent.resolve()))  # As under pytest, it may import its neighbours.
    sys.path[:0] = [folder for folder in reversed(folders) if folder not in sys.path]
    try:
        return resolve_name(f"{module}:{attribute}")
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Also a script that exits with 0, or a test module that skips itself.
        raise ValueError(f"{what} {name!r} cannot be loaded: {type(error).__name__}: {error}") from error
