"""The built-in rules: every `Rule` in a module of this folder. Call one with parameters to change them."""

from importlib import import_module
from typing import Any

from relaxmpi.model.exports import modules_of
from relaxmpi.rules.rule import Rule

_modules = modules_of(__name__, __path__)
BUILT_IN = {
    name: item
    for module in _modules
    for name, item in vars(module).items()
    if isinstance(item, Rule) and item.name == name
}
globals().update(BUILT_IN)


def __getattr__(name: str) -> Any:
    """Users name plans as they name rules, although plans are built on top of this folder."""
    known = None if name.startswith("_") else import_module("relaxmpi.solvers.catalog").built_in(name)
    if known is None:
        raise AttributeError(f"there is no rule {name!r}")
    return known
