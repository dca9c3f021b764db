"""The sum rule on hyperedges: s_i(a) adds r(a, b, c) p_j(b) p_k(c) over b and c. peleg and product take them too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from relaxmpi.model.conversions import Terms
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.rules.sum import sum as sum_rule


def _has_hyperedges(problem: Problem, terms: Terms, params: Mapping[str, float]) -> None:
    if not problem.hyperedges:
        raise InputError("rule triple needs hyperedges, but this problem has none: use sum")


triple = replace(sum_rule, name="triple", check=_has_hyperedges)
