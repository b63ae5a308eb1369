import ast
import graphlib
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
    ["onnx", "recurrences"],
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


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_of(path): path for path in PACKAGE.rglob("*.py")}


def imported_names(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


# A public name counts as the place where it is defined.
HOMES = {f"rnnverify.{name.rpartition('.')[2]}": name for name in imported_names(PACKAGE / "__init__.pyi")}


def imported_modules(path):
    """Also those that a function imports when it is called."""
    names = (HOMES.get(name, name) for name in imported_names(path) if name.startswith("rnnverify."))
    return {name if name in MODULES else name.rpartition(".")[0] for name in names} - {"rnnverify"}


def imported_places(path):
    return {module.split(".")[1] for module in imported_modules(path)}


def test_no_modules_import_each_other_in_a_circle():
    imports = {module: imported_modules(path) - {module} for module, path in MODULES.items()}
    assert "rnnverify.cases.data" in imports["rnnverify.cases.case"]
    graphlib.TopologicalSorter(imports).prepare()


def test_every_public_name_loads():
    assert len(HOMES) == len(rnnverify.__all__) > 20
    assert all(getattr(rnnverify, name) for name in rnnverify.__all__)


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
