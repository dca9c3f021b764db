"""The state of a run between two rounds, on disk in global order, so that any number of ranks can go on from it."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.engine import fields
from relaxmpi.engine.history import COSTS, History
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import ArraySource, Piece, whole
from relaxmpi.model.storage import content_hash, plain, read_array, read_json, write_json
from relaxmpi.parallel.world import World
from relaxmpi.vector.versions import installed_versions

MANIFEST = "checkpoint.json"
_EXTRA = "remembered."


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _text_hash(text: str) -> str:
    import xxhash

    return xxhash.xxh3_128_hexdigest(text.encode())


def described_hardware(options: Options) -> dict[str, Any] | None:
    if options.hardware is None:
        return None
    from relaxmpi.hardware.machine import Hardware

    return Hardware.of(options.hardware).described()


def identity_of(run: Run) -> dict[str, str]:
    """Hashes of what a run must share with the one that wrote a checkpoint. Take them before its first round."""
    options, rule = run.options, run.rule
    params = {name: np.shape(value) or (np.isscalar(value) and value) for name, value in rule.params.items()}
    parts = {
        "rule": [rule.name, params, run.schedule, sorted(run.machine.spaces), run.inputs.dtype.name],
        "seed or stopping test": [options.seed, run.last_round, run.tol, options.stop, options.keep, run.measure_every],
        "hardware": described_hardware(options),
        "start": [run.round, *(run.history.rows[-1].get(name) for name in ("energy", "objective"))],
    }
    return {what: _text_hash(json.dumps(plain(part))) for what, part in parts.items()}


def _file_hash(path: Path, world: World) -> str:
    with world.together():
        array = np.atleast_1d(read_array(path))
    return content_hash([ArraySource(array)], world)


def write_checkpoint(run: Run, folder: Path, identity: dict[str, str]) -> None:
    """Collective. The folder appears whole or not at all."""
    world, draft = run.world, folder.with_name("draft")
    extra, values = run.remembered()
    pieces = fields.export(run.machine, copy=False)
    costs = run.history.columns(run.history.costs(world), run.round)

    def begin() -> None:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        np.save(draft / "costs.npy", np.array([costs[name] for name in COSTS], np.float64))

    def commit() -> None:
        # As text, Python's JSON keeps infinities, and the checksum does not depend on how it is read back.
        text = json.dumps(content, default=lambda number: number.tolist())
        write_json(draft / MANIFEST, {"round": run.round, "checksum": _text_hash(text), "content": text})
        for path in (*draft.iterdir(), draft):
            _flush(path)
        shutil.rmtree(folder, ignore_errors=True)  # only a damaged checkpoint can be in the way
        draft.rename(folder)
        _flush(folder.parent)

    try:
        world.on_root(begin)
        leading = {}
        for name in [*pieces, *(_EXTRA + name for name in extra)]:
            with world.together():
                piece = pieces.pop(name)() if name in pieces else extra[name.removeprefix(_EXTRA)]
            world.write(draft / f"{name}.npy", piece)
            leading[name] = piece.shape
        content = {
            "identity": identity,
            "release": installed_versions()["relaxmpi"],
            "progress": {name: getattr(run, name) for name in ("round", "last_change", "reductions", "stop_reason")},
            "rows": run.history.rows,
            "values": values,
            "leading": leading,
            "hashes": {name: _file_hash(draft / f"{name}.npy", world) for name in (*leading, "costs")},
        }
        world.on_root(commit)
    except OSError:
        if world.rank == 0:
            shutil.rmtree(draft, ignore_errors=True)
        raise


def verified(folder: Path, world: World) -> dict[str, Any]:
    """Collective. What a checkpoint's manifest holds, after checking every file against its checksum."""

    def manifest() -> dict[str, Any]:
        stored = read_json(folder / MANIFEST)
        if _text_hash(str(stored.get("content"))) != stored.get("checksum"):
            raise InputError(f"{folder / MANIFEST}: it does not match its checksum")
        return dict(json.loads(stored["content"]))

    content = world.on_root(manifest)
    for name, expected in content["hashes"].items():
        found = _file_hash(folder / f"{name}.npy", world)
        with world.together():
            if found != expected:
                raise InputError(f"{folder / name}.npy: it does not match its checksum")
    return content


def restore_checkpoint(run: Run, folder: Path, content: dict[str, Any]) -> None:
    """Collective. Bring a run that has just started to where a `verified` checkpoint was."""
    with run.world.together():
        pieces = {
            name: Piece(tuple(shape), whole(tuple(shape)), read_array(folder / f"{name}.npy"))
            for name, shape in content["leading"].items()
        }
        costs = np.array(read_array(folder / "costs.npy"))
    for name in run.machine.spaces:
        fields.restore(run.machine, name, pieces.pop(name))
    vars(run).update(content["progress"])
    run.history = History(dict(zip(COSTS, costs, strict=True)))
    run.history.rows = content["rows"]
    run.recall({name.removeprefix(_EXTRA): piece for name, piece in pieces.items()}, content["values"])
