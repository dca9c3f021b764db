"""Applications: each turns a user's data into a problem, and the result into their terms.

Names are imported when first used, so that a command loads only its own application.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_OFFERED = {
    "agreement": ("connected_regions", "misclassification", "rand_index", "variation_of_information"),
    "color_fields": ("SegmentParameters",),
    "coloring": ("color", "coloring_problem"),
    "colors": ("ohta",),
    "compound": ("compound_problem",),
    "correspondence": ("match_graph",),
    "edges": ("edges",),
    "match": ("match",),
    "polyhedra.database": ("load_index",),
    "polyhedra.drawing": ("Drawing",),
    "polyhedra.indexing": ("index",),
    "polyhedra.inputs": ("drawing_of",),
    "polyhedra.labeling": ("lines", "lines_problem"),
    "polyhedra.recognition": ("recognize",),
    "segmentation": ("segment",),
    "smooth": ("smooth",),
    "stereo": ("stereo", "stereo_problem"),
    "texture": ("texture", "texture_problem"),
    "texture_model": ("TextureModel", "train_texture"),
}
_HOMES = {name: home for home, names in _OFFERED.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _Applications(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the module `edges` would hide the function of that name."""
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Applications
