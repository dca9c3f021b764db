"""Graph labeling by cooperating processors, on SIMD kernels and across MPI ranks.

Public names are imported when first used, so that `import relaxmpi` and `relaxmpi --help` stay quick.
"""

from importlib import import_module
from typing import Any

from relaxmpi.parallel import failure as _failure

_HOMES = {
    "Graph": "model.graph",
    "Hardware": "hardware.machine",
    "InputError": "model.errors",
    "Lattice": "model.lattice",
    "Paused": "engine.journal",
    "Potts": "model.tables",
    "Problem": "model.problem",
    "Result": "model.result",
    "Rule": "rules.rule",
    "Step": "rules.rule",
    "TruncatedLinear": "model.tables",
    "TruncatedQuadratic": "model.tables",
    "cross_validate_acyclic": "solvers.validation",
    "estimate_coefficients": "solvers.coefficients",
    "generate": "model.generate",
    "load": "formats.problems",
    "load_graph": "formats.graphs",
    "load_result": "model.result",
    "plot": "report.plots",
    "resume": "solvers.resume",
    "rule": "rules.rule",
    "solve": "solvers.solve",
    "steps": "solvers.solve",
    "tune_acyclic": "solvers.validation",
    "write_report": "report.page",
}
_MODULES = ("apps", "constraints", "ops", "rules", "studies")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


if _failure.launched_ranks() > 1:
    _failure.guard_job()
