"""The "module:object" under which a new process finds a candidate, with its declarations."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from rnnverify.candidates.protocol import Candidate


def source_of(candidate: Candidate) -> str:
    """Empty if that is its name, and "?" if no module holds it."""
    origin = candidate.origin
    if not origin.address:
        origin.address = _search(origin.held or candidate, origin.modules) or "?"
    return "" if origin.address == candidate.name else origin.address


def _search(held: Any, likely: tuple[str, ...]) -> str | None:
    """It is usually a global of a module that was running when it was made."""
    for name in likely:
        module = sys.modules.get(name)
        for attribute, value in list(vars(module).items()) if module else ():
            if value is held and attribute.isidentifier() and (address := _address(module)):  # type: ignore[arg-type]
                return f"{address}:{attribute}"
    return None


def _address(module: ModuleType) -> str | None:
    """Its name if a new process in this folder would import it by that, and otherwise its file."""
    if (file := getattr(module, "__file__", None)) is None or not Path(file).is_file():
        return None
    path, here = Path(file).resolve(), Path.cwd().resolve()
    shown = path.relative_to(here) if path.is_relative_to(here) else path
    is_here = shown.with_suffix("").parts == tuple(module.__name__.split("."))
    is_installed = "site-packages" in path.parts or path.stem == "__init__"
    return module.__name__ if module.__name__ != "__main__" and (is_here or is_installed) else str(shown)
