"""The built-in rules. Each is a `Rule`; call it with parameters to change them."""

from relaxmpi.rules.discrete import discrete
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rhz import rhz
from relaxmpi.rules.trws import trws

__all__ = ["discrete", "icm", "rhz", "trws"]
