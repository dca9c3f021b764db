"""What a run found, and the run folder that stores it."""

from __future__ import annotations

import csv
import math
import platform
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.sheets import from_cell, write_csv
from relaxmpi.model.sources import Piece, whole
from relaxmpi.model.storage import MALFORMED, Ranks, content_digest, is_identifiable, read_array, read_json, write_json
from relaxmpi.vector.versions import installed_versions

SUMMARY_FILE = "summary.json"
_SCALARS = ("rule", "ranks", "rounds", "stop_reason", "energy", "lower_bound", "verdict", "conversion")


@dataclass(repr=False, eq=False)
class Result:
    """The outcome of `solve`. Reading an attribute never communicates.

    `pieces` gives this rank's part of the labels, the state and whatever else the rule stores. `labels` is None with
    `gather=False` on several ranks, and `state` and `messages` are None on a rank that does not hold all of them.
    """

    rule: str
    rounds: int
    stop_reason: str
    energy: float
    lower_bound: float | None
    verdict: str | None
    history: dict[str, NDArray[Any]]
    pieces: dict[str, Callable[[], Piece]]
    shape: tuple[int, ...]
    ranks: int = 1
    rank: int = 0
    conversion: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    measurements: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # what a plan or an application adds to the summary
    problem: Problem | None = None
    writers: Ranks | None = None  # set while the pieces are left on their ranks
    problem_digest: str | None = None  # of a stored result, so that `init` knows its own problem again

    def array(self, name: str) -> NDArray[Any] | None:
        piece = self.pieces[name]() if name in self.pieces else None
        return piece.assembled() if piece is not None and piece.complete else None

    def _by_node(self, name: str) -> Any:
        piece = self.pieces[name]()
        return piece.assembled().reshape((*self.shape, *piece.row)) if piece.complete else None

    @cached_property
    def labels(self) -> Any:
        return self._by_node("labels")

    @cached_property
    def state(self) -> Any:
        """Per node: a vector over labels, a set of labels as booleans, or a label, as the rule keeps it."""
        return self._by_node("state")

    @cached_property
    def messages(self) -> Any:
        """In the order of `graph.edges()`: (E, m), or (E, 2, m) with the first node's message first."""
        return self.array("messages")

    def _names(self) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        if self.problem is None:
            raise InputError("names belong to the problem: pass it to rx.load_result")
        return self.problem.graph.node_names(), self.problem.names_of_labels()

    @property
    def named_labels(self) -> dict[Hashable, Hashable]:
        nodes, labels = self._names()
        return {node: labels[label] for node, label in zip(nodes, self.labels.reshape(-1).tolist(), strict=True)}

    @property
    def named_state(self) -> dict[Hashable, Any]:
        """Per node name: a set of label names, or a dict from label names to values."""
        nodes, labels = self._names()
        if self.state.ndim == len(self.shape):
            return self.named_labels
        rows = [dict(zip(labels, row, strict=True)) for row in self.state.reshape(-1, len(labels)).tolist()]
        sets = self.state.dtype == np.bool_
        return {n: {k for k in row if row[k]} if sets else row for n, row in zip(nodes, rows, strict=True)}

    def summary(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in _SCALARS},
            **self.details,
            "options": self.options,
            "measurements": self.measurements,
            "versions": {"python": platform.python_version(), **installed_versions()},
        }

    def save(self, path: str | PathLike[str], *, state: bool = True, force: bool = False) -> None:
        """Write the run folder. After `gather=False` every rank must call this; otherwise only rank 0 writes."""
        folder, writers = Path(path), self.writers
        names = list(self.pieces) if state else ["labels"]
        if writers is None:
            if self.rank == 0:
                _clear(folder, force)
                held = {n: self._by_node(n) if n in ("labels", "state") else self.array(n) for n in names}
                arrays = {name: array for name, array in held.items() if array is not None}
                for name, array in arrays.items():
                    np.save(folder / f"{name}.part.npy", array)  # the old file may be mapped into memory
                    (folder / f"{name}.part.npy").replace(folder / f"{name}.npy")
                self._finish(folder, list(arrays), self._digest(state))
            return
        with writers.together():
            if writers.rank == 0:
                _clear(folder, force)
        for name in names:
            writers.write(folder / f"{name}.npy", self.pieces[name]())
        digest = self._digest(state)
        with writers.together():
            if writers.rank == 0:
                self._finish(folder, names, digest)

    def _digest(self, wanted: bool) -> str | None:
        """A user's function of a block is called only by the block's owner, so its problem gets none."""
        if not wanted or self.problem is None:
            return self.problem_digest
        return content_digest(self.problem, self.writers) if is_identifiable(self.problem) else None

    def _finish(self, folder: Path, names: list[str], digest: str | None) -> None:
        rows = zip(*(column.tolist() for column in self.history.values()), strict=True)
        write_csv(folder / "history.csv", self.history, rows)
        leading = {name: self.pieces[name]().shape for name in names}
        stored = {"shape": self.shape, "arrays": leading, "problem_digest": digest}
        write_json(folder / SUMMARY_FILE, self.summary() | stored)

    def _repr_html_(self) -> str:
        """For notebooks. The report's layer is above this one, so it is reached by name."""
        return str(import_module("relaxmpi.report.notebook").result_html(self))

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in _SCALARS if getattr(self, name) is not None)
        return f"Result({', '.join(shown)})"


def check_unfinished(folder: Path, force: bool) -> None:
    if (folder / SUMMARY_FILE).exists() and not force:
        raise InputError(f"{folder} already holds a finished run: choose another folder, or overwrite it with --force")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a run needs a folder")


def _clear(folder: Path, force: bool) -> None:
    """The summary goes first and comes back last, so a folder that has one is whole."""
    check_unfinished(folder, force)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SUMMARY_FILE).unlink(missing_ok=True)
    for name in ("state", "messages"):
        (folder / f"{name}.npy").unlink(missing_ok=True)


def whole_piece(array: NDArray[Any], shape: tuple[int, ...]) -> Callable[[], Piece]:
    return partial(Piece, shape, whole(shape), array)


def _column(cells: list[str]) -> NDArray[Any]:
    if all(cell.isdigit() for cell in cells):
        return np.array([int(cell) for cell in cells])
    return np.array([float(cell or math.nan) for cell in cells])


def load_result(path: str | PathLike[str], problem: Problem | None = None, *, in_memory: bool = False) -> Result:
    """Open a run folder. Its arrays are memory maps unless `in_memory`."""
    folder = Path(path)
    stored = read_json(folder / SUMMARY_FILE)
    try:
        with open(folder / "history.csv", newline="", encoding="utf-8") as file:
            columns = {from_cell(name): values for name, *values in zip(*csv.reader(file), strict=True)}
        history = {name: _column(cells) for name, cells in columns.items()}
        shape, pieces = tuple(stored.pop("shape")), {}
        for name, leading in stored.pop("arrays").items():
            array = read_array(folder / f"{Path(name).name}.npy")
            if array.shape[: len(leading)] != tuple(leading) or (name == "labels" and array.ndim != len(leading)):
                array = array.reshape((*leading, *array.shape[len(shape) :]))
            pieces[name] = whole_piece(np.array(array) if in_memory else array, tuple(leading))
        known = {name: stored.pop(name) for name in (*_SCALARS, "options", "measurements")}
        known["problem_digest"] = stored.pop("problem_digest", None)
        known |= {name: float(known[name]) for name in ("energy", "lower_bound") if known[name] is not None}
    except (OSError, csv.Error, *MALFORMED) as error:
        raise InputError(f"{folder} is not a whole run folder: {error}") from None
    details = {name: value for name, value in stored.items() if name not in ("format", "versions")}
    return Result(**known, history=history, pieces=pieces, shape=shape, details=details, problem=problem)
