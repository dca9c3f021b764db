"""Applications: each turns a user's data into a problem, and the result into their terms.

What a module of this folder lists in `__all__` is available here.
"""

from relaxmpi.model.exports import public_names

_public = public_names(__name__, __path__)
globals().update(_public)
__all__ = list(_public)
