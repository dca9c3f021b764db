"""A random field over a picture's colour classes: its parameters, their fit to a labeling, and its problem."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.color_classes import ClassMoments, class_costs
from relaxmpi.apps.colors import MAX_CLASSES, Planes
from relaxmpi.apps.compound import (
    COMPOUND_MODELS,
    Weights,
    bilevel_weights,
    bond_tables,
    compound_problem,
    squared_steps,
)
from relaxmpi.apps.pseudolikelihood import USUAL, Pseudolikelihood, homotopy
from relaxmpi.model.checks import FINITE, NON_NEGATIVE, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.storage import plain, read_json, write_json
from relaxmpi.model.tables import Potts

Array = NDArray[Any]
MODELS = ("contrast", *COMPOUND_MODELS)
_LEAST_NOISE = 1e-3  # of the picture's range
_BETA_OF_WHITE_NOISE, _BETA_PER_PIXEL = 1.75, 4.0
_CHEAPEST_EDGE, _EDGE_SIZE = 0.05, 8.0  # a step this many times the mean square costs 1 / e as much as none


def chosen_lines(model: Any, lines: Any) -> str:
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}")
    allowed = {"contrast": ("contrast",), "constrained": ("bilevel", "single")}.get(model, ("single", "bilevel"))
    if lines not in (None, *allowed):
        raise InputError(f"the {model} model takes lines {' or '.join(allowed)}, not {lines!r}")
    return lines or allowed[0]


@dataclass(frozen=True, eq=False)
class SegmentParameters:
    """Colours are Ohta's, in the picture's units. `classes` is the value that stands for each class in the labels."""

    model: str
    lines: str
    classes: Array
    means: Array
    covariances: Array
    alpha: float
    beta: float

    @property
    def sigma(self) -> Array:
        """The noise of each plane, where the classes share it."""
        return np.asarray(np.sqrt(np.diag(self.covariances.mean(axis=0))))

    def described(self) -> dict[str, Any]:
        return dict(plain(asdict(self) | {"sigma": self.sigma}))

    def save(self, path: str | PathLike[str]) -> None:
        write_json(Path(path), self.described())

    @classmethod
    def of(cls, stored: dict[str, Any]) -> SegmentParameters:
        classes = np.array(stored["classes"], np.uint32)
        means, covariances = (np.array(stored[name], np.float64) for name in ("means", "covariances"))
        k = classes.size
        if (classes.shape, means.shape, covariances.shape) != ((k,), (k, 3), (k, 3, 3)):
            raise ValueError("each class needs 3 means and 3 x 3 covariances")
        value_range(np.array([k]), (1, MAX_CLASSES), "the number of classes")
        value_range(means, FINITE, "means")
        value_range(np.linalg.cholesky(covariances), FINITE, "covariances")
        theta = np.array([stored["alpha"], stored["beta"]], np.float64)
        value_range(theta, NON_NEGATIVE, "alpha and beta")
        lines = chosen_lines(stored["model"], stored["lines"])
        classes = classes.astype(np.min_scalar_type(classes.max()))
        return cls(stored["model"], lines, classes, means, covariances, *theta.tolist())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> SegmentParameters:
        stored = read_json(Path(path))
        try:
            return cls.of(stored)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path}: an entry of the parameters is missing or malformed ({error})") from None


def _contrast_weights(planes: Planes, noise: float) -> Weights:
    """A border is cheap where the picture has a step. Each plane's steps are measured against its own mean."""
    totals = [np.zeros(shape, np.float32) for shape in Lattice(planes.shape[1:]).edge_shapes]
    for plane in planes:
        steps = squared_steps(plane, noise)
        mean = sum(step.sum(dtype=np.float64) for step in steps) / max(1, sum(step.size for step in steps))
        for total, step in zip(totals, steps, strict=True):
            total -= step / np.float32(max(mean, 1e-4) * len(planes) * _EDGE_SIZE)
    return [np.asarray(_CHEAPEST_EDGE + (1 - _CHEAPEST_EDGE) * np.exp(total), np.float32) for total in totals]


class ColorField:
    """One picture under one model."""

    def __init__(self, planes: Planes, model: str, lines: str, smoothness: float) -> None:
        import xxhash

        self.planes, self.model, self.lines, self.smoothness = planes, model, lines, smoothness
        self.lattice, self.token = Lattice(planes.shape[1:]), xxhash.xxh3_128_hexdigest(planes.data)
        self.noise = _LEAST_NOISE * (max(float(np.ptp(plane)) for plane in planes) or 1)

    @cached_property
    def weights(self) -> Weights | None:
        if self.lines == "single":
            return None
        return bilevel_weights(self.planes) if self.lines == "bilevel" else _contrast_weights(self.planes, self.noise)

    def fit(self, labels: Array, classes: Array, before: SegmentParameters | None, *, prior: bool) -> SegmentParameters:
        """The classes' colours, and with `prior` also alpha and beta. Negative labels are unknown."""
        contrast = self.model == "contrast"
        means = np.zeros((len(classes), 3)) if before is None else before.means
        moments = ClassMoments(self.planes, labels, len(classes))
        means, covariances = moments.gaussians(means, self.noise, own_shapes=contrast)
        theta: Any = USUAL if before is None else (before.alpha, before.beta)
        if contrast:
            length = moments.correlation_length(means, covariances)
            theta = 0.0, _BETA_OF_WHITE_NOISE + _BETA_PER_PIXEL * (length - 1)
        elif prior:
            tables = bond_tables(means / np.sqrt(np.diag(covariances[0])), self.model)
            theta = homotopy(Pseudolikelihood(labels, tables, self.weights), theta)[0].tolist()
        return SegmentParameters(self.model, self.lines, classes, means, covariances, *theta)

    def problem(self, fitted: SegmentParameters, share: float = 1.0) -> Problem:
        """With a `share` of the prior's strength."""
        token = f"{self.token} {fitted.means.tolist()} {fitted.covariances.tolist()}"
        unary = class_costs(self.planes, fitted.means, fitted.covariances, token)
        alpha, beta = (share * self.smoothness * value for value in (fitted.alpha, fitted.beta))
        if self.model == "contrast":
            return Problem.from_costs(self.lattice, unary, Potts(beta), self.weights)
        levels = fitted.means / fitted.sigma
        return compound_problem(unary.shape, unary, levels, alpha, beta, model=self.model, line_weights=self.weights)
