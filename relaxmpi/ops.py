"""The functions and semirings that a user's rule is written with."""

from relaxmpi.vector.carry import repeat
from relaxmpi.vector.ops import (
    argmax,
    argmin,
    clip,
    exp,
    first,
    floor,
    largest,
    log,
    maximum,
    minimum,
    normalize,
    smallest,
    softmax,
    sqrt,
    total,
    where,
)
from relaxmpi.vector.products import MAX_MIN, MIN_SUM, SUM_PRODUCT

__all__ = [
    "MAX_MIN", "MIN_SUM", "SUM_PRODUCT", "argmax", "argmin", "clip", "exp", "first", "floor", "largest", "log",
    "maximum", "minimum", "normalize", "repeat", "smallest", "softmax", "sqrt", "total", "where",
]  # fmt: skip
