"""Building an index from a folder of views, or adding to one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.apps.polyhedra.database import INDEX_FILE, UNKNOWN, Entry, Index, load_index
from relaxmpi.apps.polyhedra.inputs import drawing_of
from relaxmpi.apps.polyhedra.sharing import on_ranks, shared_out
from relaxmpi.formats.images import RASTER_SUFFIXES
from relaxmpi.formats.text import plain_suffix
from relaxmpi.model.errors import InputError
from relaxmpi.parallel.world import World, world_of

_SUFFIXES = (".json", *RASTER_SUFFIXES)
Views = str | PathLike[str] | Mapping[str, Sequence[Any]]


def _listed(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    objects = [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith((".", "__"))]
    return {
        path.name: [file for file in sorted(path.iterdir()) if plain_suffix(file) in _SUFFIXES and file.name[0] != "."]
        for path in objects
        if not (path / INDEX_FILE).exists()
    }


def _opened(out: Path | None, radius: int | None, sizes: tuple[int, int] | None) -> Index:
    if out is None or not (out / INDEX_FILE).exists():
        if out is not None and out.exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} already exists and is not an index, so it is not overwritten")
        return Index(2 if radius is None else radius, sizes or (5, 10))
    found = load_index(out)
    if radius not in (None, found.radius) or tuple(sizes or found.sizes) != found.sizes:
        raise InputError(f"{out} was built with radius {found.radius} and sizes {found.sizes}, which cannot change")
    return found


def index(
    views: Views,
    out: str | PathLike[str] | None = None,
    *,
    radius: int | None = None,
    sizes: tuple[int, int] | None = None,
    comm: Any = None,
    ranks: int | None = None,
) -> Index:
    """Index views of objects. If `out` already holds an index, they are added to it.

    views: a folder with a folder of pictures or drawings for each object, or a dict from names to lists of them.
    radius, sizes: of the subgraphs that give the keys; by default 2, and 5 to 10 vertices.
    comm, ranks: as for `solve`. The views are shared out. Under mpirun, every rank calls this.

    A view that shows no whole face is left out, and named in the index's `skipped`.
    """
    return on_ranks(world_of(comm), ranks, _built, views, None if out is None else Path(out), radius, sizes)


def _built(world: World, views: Views, folder: Path | None, radius: int | None, sizes: tuple[int, int] | None) -> Index:
    where = "views" if isinstance(views, Mapping) else str(views)
    given: Mapping[str, Sequence[Any]] = (
        views if isinstance(views, Mapping) else world.on_root(lambda: _listed(Path(views)))
    )
    with world.together():
        built = _opened(folder, radius, sizes)
        if not given:
            raise InputError(f"{where} must hold a folder of views for each object, but it has none")
        if UNKNOWN in given:
            raise InputError(f"{where}: no object may be called {UNKNOWN!r}, which is the answer for other objects")
    items = [
        (str(name), Path(view).name if isinstance(view, str | PathLike) else str(number), view)
        for name, own in given.items()
        for number, view in enumerate(own)
    ]

    def describe(item: tuple[str, str, Any]) -> Entry | None:
        name, source, view = item
        return built.entry(name, source, drawing_of(view))

    entries = shared_out(world, describe, items)
    with world.together():
        if lacking := set(map(str, given)) - {entry.view.object for entry in entries if entry}:
            raise InputError(f"{where}: {min(lacking)} has no picture or .json drawing that shows a whole face")
        built.skipped = [
            f"{name}/{source}" for (name, source, _), entry in zip(items, entries, strict=True) if not entry
        ]
        built.add(filter(None, entries))
        if folder is not None and world.rank == 0:
            built.save(folder)
    return built
