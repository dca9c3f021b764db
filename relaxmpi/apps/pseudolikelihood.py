"""The compound MRF's alpha and beta from a labeling: maximum pseudolikelihood, by homotopy continuation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.colors import spread_sample
from relaxmpi.apps.compound import Table, Weights
from relaxmpi.model.errors import InputError

USUAL = (0.1, 0.5)  # the first alpha and beta, to which the ridge draws them
RIDGE = 1e-3
_SITES = 1 << 16
_LONGEST_STEP, _SHORTEST_STEP = 0.1, 1e-8


class Pseudolikelihood:
    """The mean of -ln P(label | neighbours) over the pixels, or an even sample of them, plus a ridge."""

    def __init__(
        self, labels: NDArray[Any], tables: Table, line_weights: Weights | None = None, ridge: float = RIDGE
    ) -> None:
        """Pixels with a negative label are unknown: they and their bonds are left out."""
        sites = spread_sample(labels.size, _SITES)
        row, column = np.divmod(sites[labels.reshape(-1)[sites] >= 0], labels.shape[1])
        features = np.zeros((len(row), 2, tables.shape[1]))
        for direction, (down, along) in enumerate(((0, 1), (1, 0))):
            for sign, by_neighbor in ((-1, tables.transpose(1, 0, 2)), (1, tables.transpose(2, 0, 1))):
                y, x = row + sign * down, column + sign * along
                bonded = np.flatnonzero((y >= 0) & (y < labels.shape[0]) & (x >= 0) & (x < labels.shape[1]))
                bonded = bonded[labels[y[bonded], x[bonded]] >= 0]
                terms = by_neighbor[labels[y[bonded], x[bonded]]]
                if line_weights is not None:
                    first = np.minimum(y, row)[bonded], np.minimum(x, column)[bonded]
                    terms[:, 1] *= line_weights[direction][first][:, None]
                features[bonded] += terms
        features -= np.take_along_axis(features, labels[row, column][:, None, None].astype(np.intp), axis=2)
        # Most pixels lie inside regions, where they all look alike.
        rows = features.reshape(len(row), 2 * tables.shape[1])
        _, firsts, counts = np.unique(rows.view(f"V{rows.strides[0]}"), return_index=True, return_counts=True)
        self.features, self.shares, self.ridge = features[firsts].transpose(1, 2, 0).copy(), counts / len(row), ridge

    def __call__(self, theta: Table) -> tuple[float, Table, Table]:
        """The value, its gradient and its Hessian."""
        energies = np.einsum("i,ias->as", theta, self.features)
        lowest = energies.min(axis=0)
        chances = np.exp(lowest - energies)
        totals = chances.sum(axis=0)
        chances /= totals
        means = (self.features * chances).sum(axis=1)
        centred, away = self.features - means[:, None], theta - USUAL
        value = (self.shares * (np.log(totals) - lowest)).sum() + self.ridge / 2 * np.square(away).sum()
        hessian = np.einsum("ias,jas->ij", centred * (chances * self.shares), centred)
        return value, self.ridge * away - (means * self.shares).sum(axis=1), hessian + self.ridge * np.eye(2)


def _slope(hessian: Table, t: float) -> Table:
    return t * hessian + (1 - t) * np.eye(2)


def _corrected(objective: Pseudolikelihood, theta: Table, start: Table, t: float) -> Table | None:
    """Newton's method back to the path, or None if it strays."""
    before = np.inf
    for _ in range(20):
        _, gradient, hessian = objective(theta)
        if np.linalg.cond(_slope(hessian, t)) > 1e14:
            return None
        step = np.linalg.solve(_slope(hessian, t), t * gradient + (1 - t) * (theta - start))
        theta, size = theta - step, abs(step).max()
        if size < 1e-9:
            return theta
        if size > 2 * before:
            return None
        before = size
    return None


def homotopy(objective: Pseudolikelihood, start: Any) -> tuple[Table, int]:
    """Follow t * gradient + (1 - t) * (theta - start) = 0 from t = 0 to 1. Gives the minimum and the steps taken."""
    theta = start = np.array(start, np.float64)
    t, length, steps = 0.0, _LONGEST_STEP, 0
    while t < 1:
        _, gradient, hessian = objective(theta)
        goal = t + length if t + length < 1 - 1e-12 else 1.0
        predicted = theta - (goal - t) * np.linalg.solve(_slope(hessian, t), gradient - (theta - start))
        if (found := _corrected(objective, predicted, start, goal)) is not None:
            theta, t, length, steps = found, goal, min(2 * length, _LONGEST_STEP), steps + 1
        elif (length := (goal - t) / 2) < _SHORTEST_STEP:
            raise InputError(f"the pseudolikelihood has no minimum that can be followed beyond t = {t:g}")
    return np.maximum(theta, 0), steps
