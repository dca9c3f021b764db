"""A folder imports only from the folders below it, and only one folder each touches MPI and LLVM."""

import ast

import pytest

from support import ROOT

LAYERS = [
    "cli",
    "studies",
    "apps",
    "report",
    "solvers",
    "engine",
    "hardware",
    "rules",
    "formats",
    "parallel",
    "model",
    "vector",
]
SOLE_IMPORTERS = {"mpi4py": "parallel", "llvmlite": "vector", "numba": "vector"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer(layer):
    for path in (ROOT / "relaxmpi" / layer).rglob("*.py"):
        for package, part, *_ in ([*name.split("."), None] for name in imported(path)):
            assert SOLE_IMPORTERS.get(package, layer) == layer, f"{path.name} imports {package}"
            if package == "relaxmpi" and layer != "cli":
                assert part in LAYERS[LAYERS.index(layer) :], f"{path.name} imports relaxmpi.{part}"
