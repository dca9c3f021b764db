"""Which format each value has: the designer's, or where no range is stated, one that the problem's numbers suggest."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.design import MESSAGES, Design
from relaxmpi.hardware.machine import Hardware, Range
from relaxmpi.hardware.words import Fixed
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule, is_built_in
from relaxmpi.vector.code import DType
from relaxmpi.vector.kernel import Arguments

_INPUTS = ("unary", "tables", "weights")


def keeps_probabilities(rule: Rule) -> bool:
    """Whether a vector state is highest, not lowest, at the best label."""
    return rule.form != "costs" or bool(rule.params.get("marginals"))


def _inputs(arguments: Arguments) -> dict[str, list[str]]:
    """The arguments that hold the problem as the rule reads it, by kind."""
    return {kind: [n for n in arguments.values if re.fullmatch(rf"(transposed\.)?{kind}\d*", n)] for kind in _INPUTS}


class _Extremes(NamedTuple):
    """Each is 0 or more, so that one maximum combines those of the ranks."""

    below: float  # minus the least value
    above: float  # the greatest finite one
    infinite: float  # 1 if any is


def _extremes(arrays: Iterable[NDArray[Any]]) -> _Extremes:
    below = above = infinite = 0.0
    for array in arrays:
        high = float(array.max(initial=0))
        if high == math.inf:
            infinite, high = 1.0, float(array.max(initial=0, where=array < math.inf))
        below, above = max(below, -float(array.min(initial=0))), max(above, high)
    return _Extremes(below, above, infinite)


def _headroom(unary: _Extremes, tables: _Extremes) -> float:
    """An infinite cost saturates, so a range leaves room for it above the finite ones."""
    return 2.0 if unary.infinite or tables.infinite else 1.0


def _cost_ranges(unary: _Extremes, tables: _Extremes, heaviest: float) -> tuple[Range, Range]:
    """Of one edge's part in a cost, and of that with the node's own."""
    low, high = -tables.below * heaviest, tables.above * heaviest
    both = (low - unary.below, _headroom(unary, tables) * (unary.above + high or 1.0))
    term = both if tables.infinite or low == high else (low, high - low)
    return term, both


def choose_formats(
    hardware: Hardware, design: Design, vectors: list[str], arguments: Arguments, layout: Layout, world: World
) -> dict[str, Fixed]:
    """Collective. By name: "word.FIELD", "link.FIELD", "input.KIND" and "accumulator"."""
    if not hardware.widest:
        return {}
    rule, inputs, formats = design.rule, _inputs(arguments), {}
    costs, sets = rule.form == "costs", rule.form == "constraints"
    local = [_extremes(arguments[name] for name in names if not sets) for names in inputs.values()]
    *overall, (degree, _, _) = world.maximum(np.array([*local, [layout.largest_degree] * 3])).tolist()
    unary, tables, weights = (_Extremes(*row) for row in overall)
    heaviest = max(weights.below, weights.above, 0.0 if "weights" in arguments else 1.0)
    term, whole = _cost_ranges(unary, tables, heaviest)
    if not costs:
        term = (-tables.below * heaviest, max(tables.above * heaviest, 1.0))

    def fixed(bits: int, stated: Range | None, default: Range, exact_ends: bool = False) -> Fixed:
        return Fixed.over(bits, *(stated or default)) if stated or exact_ends else Fixed.covering(bits, *default)

    for field in vectors:
        shares = not costs or (field == "state" and keeps_probabilities(rule))
        if shares:
            default = (-1.0 if field != "state" and rule.form != "ratio" else 0.0, 1.0)
        elif field in MESSAGES or (rule.messages and is_built_in(rule.steps[0].function)):
            default = term  # these are kept as costs above the best, and what saturates is not the best
        else:
            default = (whole[0] + degree * term[0], whole[1] + degree * term[1])
        if hardware.word_bits:
            formats[f"word.{field}"] = fixed(hardware.word_bits, hardware.word_range, default, shares)
        if bits := hardware.link_bits or hardware.word_bits:
            formats[f"link.{field}"] = fixed(bits, hardware.link_range or hardware.word_range, default, shares)
    if hardware.accumulator_bits and not sets:
        sums = (degree * term[0], max(degree, 1) * term[1])
        formats["accumulator"] = fixed(hardware.accumulator_bits, hardware.accumulator_range, sums)
    if hardware.input_bits and not sets:
        shared = (-max(unary.below, tables.below), _headroom(unary, tables) * (max(unary.above, tables.above) or 1.0))
        for kind, (below, above, _) in (("unary", unary), ("tables", tables)):
            default = shared if costs else (-max(below, 1.0) if below else 0.0, max(above, 1.0))
            formats[f"input.{kind}"] = fixed(hardware.input_bits, hardware.input_range, default, not costs)
        if inputs["weights"]:
            formats["input.weights"] = Fixed.covering(hardware.input_bits, -weights.below, weights.above or 1.0)
    return formats


def round_inputs(arguments: Arguments, formats: dict[str, Fixed], dtype: DType, rounding: str) -> dict[str, Any]:
    """New arguments for the rule's steps. Energies are still taken from the problem as it was given."""
    return {
        name: formats[f"input.{kind}"].rounded(arguments[name], dtype, rounding)
        for kind, names in _inputs(arguments).items()
        for name in names
        if f"input.{kind}" in formats
    }
