"""Texture segmentation (Sang 2014): a classifier gives each pixel probabilities, and acyclic graphs reconcile them."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import in_label_numbers, one_thread, positions_in, seed_in, with_own_labels, world_in
from relaxmpi.apps.colors import class_map, picture
from relaxmpi.apps.texture_features import Box, tiles
from relaxmpi.apps.texture_model import TextureModel, train_texture
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.model.tables import Potts
from relaxmpi.solvers.acyclic import acyclic
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.solve import solve

# Windows overlap, so neighbours repeat each other's evidence and each other's mistakes.
_DOUBT, _TEMPER = 0.01, 0.125
_DIAGONAL = 0.999  # acyclic's q: the chance that neighbours agree
_POTTS = 2.5  # for rules that minimise the energy
ROUNDS = 5  # of acyclic; more did not lower the error


def _overlap_within(box: Box, other: Box) -> tuple[slice, ...]:
    """What two boxes share, as an index into an array that covers the first."""
    return tuple(
        slice(max(own.start, theirs.start) - own.start, min(own.stop, theirs.stop) - own.start)
        for own, theirs in zip(box, other, strict=True)
    )


def texture_problem(image: Any, model: TextureModel, smoothness: float = 1.0) -> Problem:
    """Label k is `model.classes[k]`. Each rank classifies only its own block."""
    import xxhash

    if not (isinstance(smoothness, Real) and 0.05 <= float(smoothness) <= 100):
        raise InputError(f"smoothness must be a number from 0.05 to 100, not {smoothness!r}")
    pixels, temper = picture(image), _TEMPER / float(smoothness)

    def probabilities(block: Box) -> NDArray[np.float32]:
        rows = np.empty((*block_shape(block), len(model.classes)), np.float32)
        with one_thread():
            for tile in tiles(pixels.shape, block):
                softened = (model.probabilities(pixels, tile) + _DOUBT) ** temper
                shares = np.moveaxis(softened / softened.sum(axis=0), 0, 2)
                rows[_overlap_within(block, tile)] = shares[_overlap_within(tile, block)]
        return rows

    hashes = [xxhash.xxh3_128_hexdigest(array.tobytes()) for array in (pixels, model.projections, model.offsets)]
    token = f"{hashes} {model.contrast} {temper}"
    initial = Source(probabilities, pixels.shape[:2], (len(model.classes),), np.dtype(np.float32), token=token)
    return Problem.from_probabilities(Lattice(initial.shape), initial, Potts(_POTTS), kind="ratio")


def trained(pixels: NDArray[Any], train: Any, model: Any, options: dict[str, Any]) -> TextureModel:
    """Collective. Rank 0 trains or reads it."""

    def find_model() -> TextureModel:
        if (train is None) == (model is None):
            raise InputError("give either marks to train on, or a trained model")
        if model is None:
            return train_texture(pixels, train, seed=seed_in(options))
        return model if isinstance(model, TextureModel) else TextureModel.load(model)

    return world_in(options).on_root(find_model)


def _by_position(model: TextureModel, shape: tuple[int, ...], init: Any, truth: Any) -> dict[str, Any]:
    """Users give these options in the marks' values."""
    options: dict[str, Any] = {}
    if truth is not None:
        options["truth"] = positions_in(model.classes, class_map(truth, shape, "truth"))
    if isinstance(init, Result):
        options |= in_label_numbers({"init": init}, model.classes)
    elif init is not None:
        options["init"] = positions_in(model.classes, class_map(init, shape, "init"))
        if options["init"].min() < 0:
            raise InputError(f"init must hold only the classes {model.classes.tolist()}")
    return options


def texture(
    image: Any,
    train: Any = None,
    *,
    model: TextureModel | str | PathLike[str] | None = None,
    smoothness: float = 1.0,
    rule: Any = "acyclic",
    **options: Any,
) -> Result:
    """Segment a picture by texture. `result.labels` holds the marks' values.

    image: a path, or a grey or colour array.
    train: marks of the same size, 0 where unmarked and a class's value on its sample patches.
    model: instead, what `train_texture` returned, or the folder that it was saved in.
    smoothness: divides the classifier's evidence. Lower it to keep regions under about 25 pixels wide.
    The other options are those of `solve`.
    """
    with world_in(options).together():
        pixels, chosen = picture(image), find("acyclic" if rule == "auto" else rule)
    fitted = trained(pixels, train, model, options)
    with world_in(options).together():
        options |= _by_position(fitted, pixels.shape[:2], options.get("init"), options.get("truth"))
        if getattr(chosen, "function", None) is acyclic.function:
            changed = {name: v for name, v in chosen.params.items() if repr(v) != repr(acyclic.params[name])}
            tuned = {} if "trees" in changed else fitted.tuned  # it belongs to the trees that it was tuned on
            chosen = acyclic(**{"q": _DIAGONAL} | tuned | changed)
            options.setdefault("max_rounds", ROUNDS)
        problem = texture_problem(pixels, fitted, smoothness)
    result = solve(problem, chosen, **options)
    result = replace(result, details=result.details | {"classes": fitted.classes.tolist()})
    return with_own_labels(result, fitted.classes[result.pieces["labels"]().rows])
