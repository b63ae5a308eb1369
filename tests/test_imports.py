import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import rnnverify

PACKAGE = Path(rnnverify.__file__).parent
# A place imports only from earlier lines. Other top-level modules come before all of them.
LEVELS = [
    ["support"],
    ["conventions", "arithmetic", "xorwow"],
    ["activations"],
    ["cells"],
    ["network"],
    ["layouts"],
    ["engine"],
    ["cpu", "cuda"],
    ["onnx"],
    ["cases"],
    ["references"],
    ["candidates"],
    ["verdict"],
    ["exchange", "report"],
    ["sweep"],
    ["plugin", "cli"],
    ["__main__"],
]
LEVEL_OF = {place: level for level, places in enumerate(LEVELS) for place in places}


def place_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_places(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{name}" for name in names]
        for name in names:
            if name.startswith("rnnverify."):
                # A public name counts as the place where it is defined.
                yield rnnverify._HOMES.get(name.split(".")[1], name.split(".")[1]).split(".")[0]


def test_every_subpackage_has_a_level():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= LEVEL_OF.keys()


def test_imports_point_one_way():
    """`cpu` and `cuda` share a level, so neither imports the other: they share no arithmetic."""
    imports = {
        (path, place)
        for path in PACKAGE.rglob("*.py")
        for place in imported_places(path)
        if place in LEVEL_OF and place_of(path) not in (place, "__init__")
    }
    assert (PACKAGE / "cpu" / "emulator.py", "layouts") in imports
    assert [
        (path, place) for path, place in imports if LEVEL_OF[place] >= LEVEL_OF.get(place_of(path), -1)
    ] == []


def python(code, without=()):
    """Run code in a new process, where the packages `without` cannot be imported."""
    prelude = f"import sys; sys.modules.update(dict.fromkeys({list(without)}))\n"
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, timeout=600)


def test_importing_is_light():
    done = python(
        "import rnnverify, rnnverify.plugin\n"
        "print(sorted({'numpy', 'numba', 'scipy', 'torch', 'cuda', 'click'} & set(sys.modules)))"
    )
    assert done.stdout == "[]\n", done.stderr


def test_only_bfloat16_loads_ml_dtypes():
    code = "import rnnverify as rv; print(rv.verify('cuda-host', 'gru-i3-h4-f16-len3.1').status)"
    done = python(code, without=["ml_dtypes"])
    assert done.stdout == "pass\n", done.stderr


EXTRAS = ("torch", "onnx", "onnxruntime", "cuda", "nvmath")


def test_the_emulators_and_every_public_name_need_no_extra():
    code = "from rnnverify import *; print(verify('cuda-host', Case.parse('gru-i3-h4-len3.1')).status)"
    done = python(code, without=EXTRAS)
    assert done.stdout == "pass\n", done.stderr


@pytest.mark.parametrize(("candidate", "extra"), [("torch", "torch"), ("onnxruntime", "onnx")])
def test_a_missing_extra_is_named(candidate, extra):
    done = python(f"from rnnverify.cli import main; main(['check', '{candidate}'])", without=EXTRAS)
    assert done.returncode == 2
    assert f"rnnverify[{extra}]" in done.stderr and "Traceback" not in done.stderr
