"""The classifier of textures: a mixture of Gaussians for each class, stored as arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import one_thread
from relaxmpi.apps.colors import MAX_CLASSES, class_map, classes_among, picture, spread_sample
from relaxmpi.apps.kmeans import kmeans, nearest_centres
from relaxmpi.apps.texture_features import COLOR_FEATURES, GREY_FEATURES, LEVEL, Box, features, full_scale, tiles
from relaxmpi.model.checks import FINITE, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import whole
from relaxmpi.model.storage import read_array, read_json, replacing_folder, write_json

Array = NDArray[Any]
MODEL_FILE = "texture.json"
_ARRAYS = ("projections", "offsets")
_COMPONENTS, _SAMPLES = 2, 4096  # for each class
_SAMPLES_PER_COMPONENT = 500  # the fewest
_STEPS, _GAIN = 15, 1e-3  # of fitting: the most, as more do not classify better; and the least gain per sample
_LEVEL_WEIGHT = 0.06  # lighting drifts across a picture, which a small patch cannot show
_UNFAMILIAR = 2  # in mean squared deviations; a pixel further from every class, as on a border, has little say
_CHUNK = 2048  # pixels projected at a time, to stay in cache


@dataclass(frozen=True, eq=False)
class TextureModel:
    """Component c of class k has the log density `offsets[k, c] - |projections[k, c] @ [*features, 1]|^2 / 2`."""

    classes: Array  # the marks' values
    contrast: float
    projections: Array
    offsets: Array
    tuned: dict[str, Any] = field(default_factory=dict)  # parameters of the acyclic rule

    def probabilities(self, pixels: Array, tile: Box) -> Array:
        """(classes, rows, columns), with equal priors."""
        size = self.projections.shape[2]
        found = features(pixels, tile, self.contrast, size > GREY_FEATURES)
        columns, matrix = found.reshape(size, -1), self.projections.reshape(-1, size + 1)
        squares, chunk = np.empty((self.offsets.size, columns.shape[1]), np.float32), np.ones((size + 1, _CHUNK), "f4")
        for start in range(0, columns.shape[1], _CHUNK):
            count = min(_CHUNK, columns.shape[1] - start)
            chunk[:size, :count] = columns[:, start : start + count]
            projected = (matrix @ chunk[:, :count]).reshape(-1, size, count)
            squares[:, start : start + count] = np.einsum("cfp,cfp->cp", projected, projected)
        logs = self.offsets.reshape(-1, 1) - self.offsets.min() + (_UNFAMILIAR * size - np.fmin(squares, 1e30)) / 2
        logs = np.maximum(logs, -np.log1p(np.maximum(-logs, 0)))
        densities = np.exp(np.maximum(logs - logs.max(axis=0), -60)).reshape(*self.offsets.shape, -1).sum(axis=1)
        return np.asarray(densities / densities.sum(axis=0)).reshape(-1, *found.shape[1:])

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder of JSON and .npy files."""
        with replacing_folder(Path(path), MODEL_FILE) as folder:
            for name in _ARRAYS:
                np.save(folder / f"{name}.npy", getattr(self, name))
            write_json(folder / MODEL_FILE, {"classes": self.classes, "contrast": self.contrast, "tuned": self.tuned})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> TextureModel:
        """From its own folder, or from a run folder that holds it."""
        folder = Path(path, "model") if Path(path, "model", MODEL_FILE).exists() else Path(path)
        stored = read_json(folder / MODEL_FILE)
        projections, offsets = (read_array(folder / f"{name}.npy") for name in _ARRAYS)
        try:
            classes, contrast = np.array(stored["classes"], np.uint32), float(stored["contrast"])
            sizes = GREY_FEATURES, GREY_FEATURES + COLOR_FEATURES
            shapes = [(len(classes), _COMPONENTS, size, size + 1) for size in sizes]
            if projections.shape not in shapes or offsets.shape != shapes[0][:2] or len(classes) > MAX_CLASSES:
                raise ValueError("the arrays do not fit the classes")
            value_range(np.array([contrast]), (1e-30, 1e30), "contrast")
            arrays = [np.array(real_array(array, "an array"), np.float32) for array in (projections, offsets)]
            for name, array in zip(_ARRAYS, arrays, strict=True):
                value_range(array, FINITE, name)
            classes = classes.astype(np.min_scalar_type(classes.max()))
            return cls(classes, contrast, arrays[0], arrays[1], dict(stored["tuned"]))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{folder}: an entry of the model is missing or malformed ({error})") from None


def _features_at(pixels: Array, sites: Array, contrast: float) -> Array:
    rows, columns = np.divmod(sites, pixels.shape[1])
    colored = pixels.shape[2] > 1
    found = np.empty((len(sites), GREY_FEATURES + COLOR_FEATURES * colored))
    for down, along in tiles(pixels.shape, whole(pixels.shape[:2])):  # type: ignore[arg-type]
        inside = (rows >= down.start) & (rows < down.stop) & (columns >= along.start) & (columns < along.stop)
        if inside.any():
            y, x = rows[inside], columns[inside]
            box = slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)
            found[inside] = features(pixels, box, contrast, colored)[:, y - y.min(), x - x.min()].T
    return found


def _gaussians(planes: Array, shares: Array, ridge: float) -> tuple[Array, Array]:
    """Projections and offsets for the samples (features, n), of which each component has its `shares`."""
    totals = shares.sum(axis=1) + 1e-12
    means = shares @ planes.T / totals[:, None]
    centred = [(planes - mean[:, None]) * np.sqrt(own) for mean, own in zip(means, shares, strict=True)]
    covariances = np.array([each @ each.T for each in centred]) / totals[:, None, None] + ridge * np.eye(len(planes))
    roots = np.linalg.inv(np.linalg.cholesky(covariances))
    offsets = np.log(totals / totals.sum()) + np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
    return np.concatenate([roots, -roots @ means[..., None]], axis=2), offsets


def _mixture(samples: Array, seed: int) -> tuple[Array, Array]:
    """By expectation maximisation, from k-means. Few samples get one wide Gaussian, stored twice."""
    count = _COMPONENTS if len(samples) >= _COMPONENTS * _SAMPLES_PER_COMPONENT else 1
    ridge, extended = 1e-3 + (samples.shape[1] / len(samples)) ** 2, np.ones((samples.shape[1] + 1, len(samples)), "f4")
    extended[:-1], planes, before = samples.T, np.ascontiguousarray(samples.T), -np.inf
    centres = kmeans(samples, count, np.random.default_rng(seed), 1)
    shares = 1.0 * (nearest_centres(extended[:-1], centres) == np.arange(len(centres))[:, None])
    projections, offsets = _gaussians(planes, shares, ridge)
    for _ in range(_STEPS if len(centres) > 1 else 0):
        projected = projections.astype(np.float32) @ extended
        logs = offsets[:, None] - np.einsum("cfp,cfp->cp", projected, projected) / 2
        shares = np.exp(logs - logs.max(axis=0))
        likelihood = (logs.max(axis=0) + np.log(shares.sum(axis=0))).mean()
        projections, offsets = _gaussians(planes, shares / shares.sum(axis=0), ridge)
        if abs(likelihood - before) < _GAIN:
            break
        before = likelihood
    copies = _COMPONENTS // len(centres)
    return projections.repeat(copies, axis=0), offsets.repeat(copies) - np.log(copies)


def train_texture(image: Any, marks: Any, *, seed: int = 0) -> TextureModel:
    """`marks` has the picture's size: 0 where unmarked, and a class's value on its sample patches. Paths or arrays."""
    pixels = picture(image)
    marked = class_map(marks, pixels.shape[:2], "marks").reshape(-1)
    if marked.min() < 0 or len(classes := classes_among(marked[marked > 0], "marks")) < 2:
        raise InputError("marks must be 0 where unmarked, and show 2 or more classes by values of 1 or more")
    members = [np.flatnonzero(marked == value) for value in classes]
    members = [sites[spread_sample(len(sites), _SAMPLES)] for sites in members]
    sites = np.concatenate(members)
    colors = pixels[np.divmod(sites, pixels.shape[1])].astype(np.float64)
    contrast = max(float(colors.std() or abs(colors).max() or 1) / full_scale(pixels), 1e-30)
    samples = _features_at(pixels, sites, contrast)
    centre, scale = samples.mean(axis=0), np.maximum(samples.std(axis=0), 0.05)
    scale[LEVEL] = max(scale[LEVEL] / _LEVEL_WEIGHT, 1)
    with one_thread():
        by_class = np.split((samples - centre) / scale, np.cumsum([len(each) for each in members[:-1]]))
        projections, offsets = map(np.array, zip(*(_mixture(each, seed) for each in by_class), strict=True))
        projections[..., :-1] /= scale
        projections[..., -1] -= projections[..., :-1] @ centre
    return TextureModel(classes, contrast, projections.astype(np.float32), offsets.astype(np.float32))
