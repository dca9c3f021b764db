"""Stored things: a JSON file with a format number, beside .npy arrays."""

from __future__ import annotations

import json
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.checks import FINITE, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, node_ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import ArraySource, Piece, Source
from relaxmpi.model.tables import Hyperedges, Truncated

FORMAT = 1
PROBLEM_FILE = "problem.json"
MALFORMED = (ValueError, KeyError, TypeError, IndexError, OverflowError, AttributeError)  # from a damaged entry
T = TypeVar("T")
_PROBLEM_ARRAYS = re.compile(r"(unary|edges|pairwise|reverse|weights|label_counts|hyperedges\d+_\w+)\.npy")


class _Origins:
    """The folders that problems were loaded from, for as long as those folders still hold them."""

    def __init__(self) -> None:
        self._folders: WeakKeyDictionary[Problem, tuple[Path, tuple[int, int]]] = WeakKeyDictionary()

    @staticmethod
    def _stamp(folder: Path) -> tuple[int, int]:
        status = (folder / PROBLEM_FILE).stat()
        return status.st_ino, status.st_mtime_ns

    def note(self, problem: Problem, folder: Path) -> None:
        self._folders[problem] = folder.absolute(), self._stamp(folder)

    def forget(self, problem: Problem) -> None:
        del self._folders[problem]

    def get(self, problem: Problem, default: Path | None = None) -> Path | None:
        with suppress(KeyError, OSError):
            folder, stamp = self._folders[problem]
            if self._stamp(folder) == stamp:
                return folder
        return default

    def __contains__(self, problem: Problem) -> bool:
        return self.get(problem) is not None


saved_at = _Origins()


class Ranks(Protocol):
    """The ranks that share the work on a stored thing."""

    rank: int
    size: int

    def together(self) -> AbstractContextManager[None]: ...
    def reduce(self, value: T, combine: Callable[[T, T], T]) -> T: ...
    def write(self, path: Path, piece: Piece) -> None: ...


def plain(value: Any) -> Any:
    """`value` in strict JSON's types. An infinity becomes the text "inf" or "-inf", and NaN becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def nearest_folder(path: Path) -> Path:
    """The path itself if it exists, or else the nearest above it that does."""
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def write_json(path: Path, content: dict[str, Any]) -> None:
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(plain({"format": FORMAT, **content}), indent=1) + "\n", encoding="utf-8")
    draft.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    found = content.get("format") if isinstance(content, dict) else None
    if found != FORMAT:
        raise InputError(f"{path}: its format is {found!r}, but this version of relaxmpi reads format {FORMAT}")
    return dict(content)


def read_array(path: Path) -> NDArray[Any]:
    """A memory map, so that each rank touches only what it reads."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, SyntaxError, TokenError, *MALFORMED) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'not a whole .npy file ({error})'}") from None
    return real_array(array, str(path))


def write_header(file: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def raw_bytes(rows: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data


def write_source(path: Path, source: Source) -> None:
    """A .npy file, written a slab at a time."""
    with open(path, "wb") as file:
        write_header(file, (*source.shape, *source.row), source.dtype)
        file.writelines(raw_bytes(source.read(slab)) for slab in source.slabs())


@contextmanager
def replacing_folder(path: Path, marker: str, outdated: re.Pattern[str] | None = None) -> Iterator[Path]:
    """A new folder that takes the place of `path` once it is whole. Only a folder of the same kind is replaced.

    Files that are neither written again nor `outdated` are the user's own, and are kept.
    """
    if path.exists() and not (path.is_dir() and ((path / marker).exists() or not any(path.iterdir()))):
        raise InputError(f"{path} already exists and has no {marker}, so it is not overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        draft.mkdir()
        yield draft
        for kept in path.iterdir() if path.exists() else ():
            if not ((draft / kept.name).exists() or (outdated and outdated.fullmatch(kept.name))):
                (shutil.copytree if kept.is_dir() else shutil.copy2)(kept, draft / kept.name)
        if path.exists():
            path.rename(old)
        draft.rename(path)


def replacing_problem(path: Path) -> AbstractContextManager[Path]:
    return replacing_folder(path, PROBLEM_FILE, _PROBLEM_ARRAYS)


def stored_arrays(problem: Problem) -> dict[str, Source]:
    pair = problem.pair
    arrays = {
        "pairwise": None if pair.scope == "band" else pair.values,
        "reverse": pair.reverse,
        "label_counts": problem.label_counts,
    }
    for group in problem.hyperedges:
        arrays |= {f"hyperedges{group.size}_{part.name}": getattr(group, part.name) for part in fields(group)}
    sources = {name: ArraySource(array) for name, array in arrays.items() if array is not None}
    edges = {} if isinstance(problem.graph, Lattice) else {"edges": problem.graph.edge_source}
    weights = {} if problem.weights is None else {"weights": problem.weights}
    return {**edges, **sources, "unary": problem.unary_source, **weights}


def stored_description(problem: Problem) -> dict[str, Any]:
    graph, pairwise = problem.graph, problem.pairwise
    described: dict[str, Any] = {"num_nodes": graph.num_nodes, "names": graph.names}
    if isinstance(graph, Lattice):
        described = {"shape": graph.shape, "neighbors": graph.directions, "periodic": graph.periodic}
    return {
        "family": problem.family,
        "kind": problem.kind,
        "graph": described,
        "shape": problem.shape,
        "label_names": problem.label_names,
        "table": asdict(pairwise) if isinstance(pairwise, Truncated) else problem.pair.scope,
        "hyperedge_sizes": [group.size for group in problem.hyperedges],
        "arrays": list(stored_arrays(problem)),
    }


def is_identifiable(problem: Problem) -> bool:
    """False if some of it comes from a user's function, which `digest` cannot tell from another."""
    sources = (problem.unary_source, problem.weights)
    return all(source is None or source.array is not None or source.token for source in sources)


def digest(problem: Problem, *, read_files: bool = True) -> str:
    """A hash of the content. Of a function only the token counts, and of a memory map the size unless `read_files`."""
    import xxhash

    hashed = xxhash.xxh3_128(json.dumps(plain(stored_description(problem))).encode())
    for source in stored_arrays(problem).values():
        hashed.update(repr((source.shape, source.row, source.dtype.str, source.token)).encode())
        if source.array is not None and (read_files or not isinstance(source.array, np.memmap)):
            for slab in source.slabs():
                hashed.update(raw_bytes(source.read(slab)))
    return hashed.hexdigest()


def content_hash(sources: Iterable[Source], ranks: Ranks | None = None, about: str = "") -> str:
    """A hash of every row, the same on any number of `ranks`, which take the slabs in turn."""
    import xxhash

    rank, size = (0, 1) if ranks is None else (ranks.rank, ranks.size)
    total = number = 0
    with nullcontext() if ranks is None else ranks.together():
        for source in sources:
            about += repr((source.shape, source.row, source.dtype.str))
            for slab in source.slabs():
                number += 1
                if number % size == rank:
                    total += xxhash.xxh3_128_intdigest(raw_bytes(source.read(slab)), number)
    total = total if ranks is None else ranks.reduce(total, lambda a, b: a + b)
    return xxhash.xxh3_128_hexdigest(f"{about}{total}".encode())


def content_digest(problem: Problem, ranks: Ranks | None = None) -> str:
    """Identifies a problem by its values, whether they come from arrays, files or functions."""
    described = {name: value for name, value in stored_description(problem).items() if name != "arrays"}
    return content_hash(stored_arrays(problem).values(), ranks, json.dumps(plain(described)))


def save_problem(problem: Problem, path: str | PathLike[str], **extra: Source) -> None:
    with replacing_problem(Path(path)) as folder:
        for name, source in (stored_arrays(problem) | extra).items():
            write_source(folder / f"{name}.npy", source)
        write_json(folder / PROBLEM_FILE, stored_description(problem))


def names_from_json(names: Any) -> Any:
    return tuple(map(names_from_json, names)) if isinstance(names, list) else names


def _stored_hyperedges(arrays: dict[str, Any], size: int, num_nodes: int) -> Hyperedges:
    """Kernels trust these arrays."""
    nodes, tables, numbers, weights = (arrays[f"hyperedges{size}_{part.name}"] for part in fields(Hyperedges))
    rows, labels = nodes.shape[:1], arrays["unary"].shape[-1:]
    found = nodes.shape[1:], tables.shape[1:], numbers.shape, weights.shape
    if size < 3 or found != ((size,), labels * nodes.shape[-1], rows, rows):
        raise InputError(f"the arrays of the hyperedges of size {size} do not fit each other")
    value_range(weights, (0.0, FINITE[1]), f"hyperedges{size}_weights")
    nodes = node_ids(nodes, num_nodes, f"hyperedges{size}_nodes")
    return Hyperedges(nodes, tables, node_ids(numbers, len(tables), f"hyperedges{size}_numbers"), weights.astype(float))


def load_problem(folder: Path) -> Problem:
    stored = read_json(folder / PROBLEM_FILE)
    try:
        arrays: dict[str, Any] = {name: read_array(folder / f"{Path(name).name}.npy") for name in stored["arrays"]}
        described, table = stored["graph"], stored["table"]
        if "shape" in described:
            graph: Graph = Lattice(**described)
        else:
            graph = Graph(arrays["edges"], described["num_nodes"], names=names_from_json(described["names"]))
        if table == "shared":
            arrays |= {name: arrays[name][0] for name in arrays.keys() & {"pairwise", "reverse"}}
        if table == "direction":
            arrays |= {name: list(arrays[name]) for name in arrays.keys() & {"pairwise", "reverse"}}
        problem = Problem(
            graph,
            stored["family"],
            arrays["unary"].reshape(*stored["shape"], arrays["unary"].shape[-1]),
            arrays["pairwise"]
            if isinstance(table, str)
            else Truncated(float(table["weight"]), float(table["cap"]), table["power"]),
            kind=stored["kind"],
            label_names=names_from_json(stored["label_names"]),
            hyperedges=[_stored_hyperedges(arrays, size, graph.num_nodes) for size in stored["hyperedge_sizes"]],
            **{name: arrays.get(name) for name in ("weights", "reverse", "label_counts")},
        )
    except ValueError as error:
        raise InputError(str(error) if str(folder) in str(error) else f"{folder}: {error}") from None
    except MALFORMED as error:
        raise InputError(f"{folder / PROBLEM_FILE}: an entry is missing or malformed ({error})") from None
    saved_at.note(problem, folder)
    return problem
