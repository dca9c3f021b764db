"""The UAI competitions' files: models and evidence in, MAP and MAR results out."""

from __future__ import annotations

import math
import os
from os import PathLike
from pathlib import Path

import numpy as np

from relaxmpi.formats.factors import MAX_ENTRIES, MAX_ORDER, Factors, Words
from relaxmpi.formats.numbers import index_below
from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.model.conversions import cost_of
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.vector.native import native


@native
def _find_lists(values: Reals, longest: int, starts: Ints) -> int:
    """From the first start on, each is a length and so many values. Gives the number that are whole."""
    for number in range(len(starts) - 1):
        at = starts[number]
        length = index_below(values[at], min(longest + 1, len(values) - at)) if at < len(values) else -1
        if length < 0:
            return number
        starts[number + 1] = at + 1 + length
    return len(starts) - 1


def _lists(words: Words, count: int, longest: int) -> Ints:
    """Takes them up to the first faulty one, and gives their starts."""
    starts = np.full(count + 1, words.taken)
    found = _find_lists(words.values, longest, starts)
    words.taken = int(starts[found])
    return starts[:found]


def _tables(words: Words, sizes: Ints) -> tuple[Reals, Ints]:
    """The costs, and where each factor's start."""
    first, starts = words.taken, _lists(words, len(sizes), MAX_ENTRIES)
    number = int(np.append(words.values[starts] != sizes[: len(starts)], True).argmax())
    if number < len(sizes):
        words.taken, what = int(np.append(starts, words.taken)[number]), f"the table of factor {number}"
        if (size := words.integer(f"the size of {what}")) != sizes[number]:
            raise words.error(f"{what} has {size} entries, but its variables need {sizes[number]}")
        words.take(size, what)
    values = words.values[first : words.taken]
    if not (values.min(initial=0) >= 0 and values.max(initial=0) < math.inf):
        place = first + (np.isfinite(values) & (values >= 0)).argmin()
        raise words.refusal(place, f"the table of factor {starts.searchsorted(place) - 1}", 0, math.inf, False)
    return cost_of(values), starts + 1 - first


def read_uai(path: Path, evidence: str | PathLike[str] | bool = True) -> Problem:
    """The energy is minus the logarithm of the product of all factors, as written."""
    words = Words(path)
    words.take(1, "the header")
    if (kind := words.numbers.text.first_line("#")[1].split(None, 1)[0]).upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI model starts with MARKOV or BAYES, not {kind[:40]!r}")
    factors = Factors(words, words.integer("the number of variables", 1))
    if (count := words.integer("the number of factors")) > words.left:
        raise words.error(f"the file is cut off, or its count is wrong: it promises {count} factors")
    sizes = factors.read_scopes(_lists(words, count, MAX_ORDER), "factor")
    if (number := len(sizes)) < count:
        words.take(words.integer(f"the order of factor {number}", 0, MAX_ORDER), f"a node of factor {number}")
    costs, sources = _tables(words, sizes)
    words.finish()
    source = _evidence_beside(path) if evidence is True else Path(evidence) if evidence else None
    observed = {} if source is None else _read_evidence(source, factors.counts)
    problem = factors.problem(costs, sources, observed=observed.items())
    problem.notes["model"] = f"UAI {kind.upper()}, {len(factors.counts)} variables, {count} factors"
    if source is not None:
        problem.notes["evidence"] = f"{len(observed)} observed, from {source.name}"
    return problem


def _evidence_beside(path: Path) -> Path | None:
    plain = str(path) if path.suffix.lower() == ".uai" else os.path.splitext(path)[0]
    stems = dict.fromkeys((plain, str(path), os.path.splitext(plain)[0]))
    names = (f"{stem}.evid{packing}" for stem in stems for packing in ("", ".gz", ".bz2", ".xz"))
    return next(map(Path, filter(os.path.isfile, names)), None)


def _read_evidence(path: Path, counts: Ints) -> dict[int, int]:
    words = Words(path)
    observed: dict[int, int] = {}
    if words.left % 2 == 0 and words.values[:2].tolist() == [1, words.left // 2 - 1]:
        words.take(1, "the number of samples")  # the 2010 competition put it first
    for _ in range(words.integer("the number of observed variables", 0, len(counts)) if words.left else 0):
        node = words.integer("an observed variable", 0, len(counts) - 1)
        label = words.integer(f"the value of variable {node}", 0, counts[node] - 1)
        if observed.setdefault(node, label) != label:
            raise words.error(f"variable {node} is observed with two values")
    words.finish()
    return observed


def has_marginals(result: Result) -> bool:
    return bool(result.options.get("params", {}).get("marginals"))


def write_map(result: Result, path: str | PathLike[str]) -> None:
    labels = result.labels.reshape(-1).tolist()
    Path(path).write_text(f"MAP\n{len(labels)} {' '.join(map(str, labels))}\n", encoding="ascii")


def write_mar(result: Result, path: str | PathLike[str]) -> None:
    if not has_marginals(result) or result.problem is None:
        raise InputError("a MAR file needs a result of exact, viterbi or bp with marginals=True")
    rows, counts = result.state.reshape(result.problem.num_nodes, -1).tolist(), result.problem.label_counts
    rows = rows if counts is None else [row[:count] for row, count in zip(rows, counts, strict=True)]
    parts = (f"{len(row)} {' '.join(f'{value:.9g}' for value in row)}" for row in rows)
    Path(path).write_text(f"MAR\n{len(rows)} {' '.join(parts)}\n", encoding="ascii")
