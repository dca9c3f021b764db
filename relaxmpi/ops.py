"""The functions and semirings that a user's rule is written with."""

from relaxmpi.vector.carry import repeat
from relaxmpi.vector.ops import (
    argmax,
    argmin,
    clip,
    cumulative,
    exp,
    first,
    floor,
    largest,
    log,
    maximum,
    minimum,
    normalize,
    pick,
    smallest,
    softmax,
    sqrt,
    total,
    where,
)
from relaxmpi.vector.products import MAX_MIN, MIN_SUM, SUM_PRODUCT
from relaxmpi.vector.simplex import project

__all__ = [
    "MAX_MIN", "MIN_SUM", "SUM_PRODUCT", "argmax", "argmin", "clip", "cumulative", "exp", "first", "floor", "largest",
    "log", "maximum", "minimum", "normalize", "pick", "project", "repeat", "smallest", "softmax", "sqrt", "total",
    "where",
]  # fmt: skip
