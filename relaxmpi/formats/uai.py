"""The UAI competitions' files: models and evidence in, MAP and MAR results out."""

from __future__ import annotations

import math
from os import PathLike
from pathlib import Path

import numpy as np

from relaxmpi.formats.factors import MAX_ORDER, Factors, Words
from relaxmpi.model.conversions import cost_of
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result


def read_uai(path: Path, evidence: str | PathLike[str] | bool = True) -> Problem:
    """The energy is minus the logarithm of the product of all factors, as written."""
    words = Words(path)
    if (kind := words.take(1, "the header")[0]).upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI model starts with MARKOV or BAYES, not {kind[:40]!r}")
    factors = Factors(words, words.integer("the number of variables", 1))
    if (count := words.integer("the number of factors")) > words.left:
        raise words.error(f"the file is cut off, or its count is wrong: it promises {count} factors")
    scopes = [
        factors.scope(words.integer(f"the order of factor {f}", 0, MAX_ORDER), f"factor {f}") for f in range(count)
    ]
    for number, nodes in enumerate(scopes):
        shape, what = factors.shape(nodes), f"the table of factor {number}"
        if (size := words.integer(f"the size of {what}")) != math.prod(shape):
            raise words.error(f"{what} has {size} entries, but its variables need {math.prod(shape)}")
        factors.add(nodes, cost_of(words.reals(size, what, 0, np.finfo(float).max)).reshape(shape))
    words.finish()
    source = _evidence_beside(path) if evidence is True else Path(evidence) if evidence else None
    observed = {} if source is None else _read_evidence(source, factors.counts)
    for node, label in observed.items():
        factors.add([node], np.where(np.arange(factors.counts[node]) == label, 0.0, math.inf))
    problem = factors.problem()
    problem.notes["model"] = f"UAI {kind.upper()}, {len(factors.counts)} variables, {count} factors"
    if source is not None:
        problem.notes["evidence"] = f"{len(observed)} observed, from {source.name}"
    return problem


def _evidence_beside(path: Path) -> Path | None:
    plain = path if path.suffix.lower() == ".uai" else path.with_suffix("")
    stems = (plain, path, plain.with_suffix(""))
    names = [Path(f"{stem}.evid{packing}") for stem in stems for packing in ("", ".gz", ".bz2", ".xz")]
    return next((name for name in names if name.is_file()), None)


def _read_evidence(path: Path, counts: list[int]) -> dict[int, int]:
    words = Words(path)
    observed: dict[int, int] = {}
    if words.left % 2 == 0 and words.words[:1] == ["1"] and words.words[1] == str(words.left // 2 - 1):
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
