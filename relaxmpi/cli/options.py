"""A function's annotated parameters as the arguments and options of a Click command."""

from __future__ import annotations

import inspect
import math
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import click

_METAVARS = {int: "N", float: "X"}


class Argument:
    def __init__(self, *, help: str, metavar: str | None = None) -> None:
        self.help, self.metavar = help, metavar


class Option(Argument):
    """Without `spellings`, the option is named after the parameter."""

    def __init__(self, *spellings: str, help: str, metavar: str | None = None, min: float | None = None) -> None:
        super().__init__(help=help, metavar=metavar)
        self.spellings, self.min = spellings, min


class _Whole(click.types.IntParamType):
    name = "whole number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        value = re.sub(r"\.0+$", "", str(value))  # as a script writes a float
        return super().convert(value, param, ctx)


class _Wholes(_Whole, click.IntRange):
    pass


class _Reals(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):  # no comparison would refuse it
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


def _value_type(kind: Any, least: float | None = None) -> Any:
    if kind is Path:
        return click.Path(path_type=Path)
    if least is None:
        return _Whole() if kind is int else kind
    return _Wholes(min=int(least)) if kind is int else _Reals(min=least)


def _list_or_none(context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> list[Any] | None:
    return list(values) or None


def click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    """From `name: Annotated[type, Argument(...) or Option(...)]`. A list is repeatable, and a tuple takes several."""
    kind, given = get_args(parameter.annotation)
    if isinstance(kind, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    required, repeated = parameter.default is parameter.empty, get_origin(kind) is list
    settings: dict[str, Any] = {"required": required, "help": given.help, "metavar": given.metavar}
    settings |= {} if required else {"default": parameter.default}
    if repeated:
        (kind,), settings["callback"] = get_args(kind), _list_or_none
    if not isinstance(given, Option):
        return click.Argument([parameter.name], type=_value_type(kind), nargs=-1 if repeated else 1, **settings)
    spellings = given.spellings or ["--" + parameter.name.replace("_", "-")]
    if kind is bool:
        settings["is_flag"] = True
    else:
        settings["type"] = get_args(kind) if get_origin(kind) is tuple else _value_type(kind, given.min)
        settings["metavar"] = given.metavar or _METAVARS.get(kind)
    return click.Option([parameter.name, *spellings], multiple=repeated, show_default=True, **settings)
