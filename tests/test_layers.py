"""The shape of the package: imports point one way, and importing it stays light."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import lightning_data

PACKAGE = Path(lightning_data.__file__).parent
LAYERS = [
    ["__version__", "errors", "spelling", "split_names"],
    ["kernels", "notices", "sampling", "weights"],
    ["columns"],
    ["files", "targets"],
    ["sources"],
    ["decoding", "transforms"],
    ["formats", "recipes"],
    ["splits"],
    ["loading"],
    ["tasks"],
    ["explore"],
    ["trainer"],
    ["datamodules"],
    ["models", "results"],
    ["cli"],
    ["__init__", "__main__"],
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down_and_only_the_top_knows_lightning():
    faults = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, *rest in imports(file):
            upward = package == "lightning_data" and rest[0] != own and HEIGHTS[rest[0]] >= HEIGHTS[own]
            if upward or (package == "lightning" and HEIGHTS[own] < HEIGHTS["trainer"]):
                faults.append(f"{file.relative_to(PACKAGE)} imports {'.'.join([package, *rest])}")
    assert not faults


def test_importing_the_package_loads_no_heavy_library_that_lightning_does_not():
    code = (
        "import sys, lightning; before = set(sys.modules); from lightning_data import *; "
        "print(*{name.partition('.')[0] for name in sys.modules if name not in before and '.' not in name})"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "lightning_data" in loaded
    assert not loaded & {"datasets", "sklearn", "matplotlib", "numba", "pyarrow", "timm", "transformers", "pandas"}


def test_no_modules_import_each_other_even_within_functions():
    modules = {".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file for file in PACKAGE.rglob("*.py")}
    graph = {
        name: {target for parts in imports(file) for target in (".".join(parts), ".".join(parts[:-1]))} & modules.keys()
        for name, file in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_no_two_classes_share_a_name():
    trees = [ast.parse(file.read_text("utf-8")) for file in PACKAGE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
