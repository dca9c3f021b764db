"""Lets a folder offer what its modules list, so that adding one changes no other file."""

from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def modules_of(package: str, path: Iterable[str]) -> list[Any]:
    return [import_module(f"{package}.{module.name}") for module in iter_modules(path)]


def public_names(package: str, path: Iterable[str]) -> dict[str, Any]:
    return {
        name: getattr(module, name) for module in modules_of(package, path) for name in getattr(module, "__all__", ())
    }
