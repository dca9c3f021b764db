"""Turns a network's evidence into probabilities and confidences, fitted to known nodes that were held back."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]  # (classes, nodes): with the short axis first, NumPy's loops are long
_USUAL_ODDS = (0.0, 0.5, 0.45)  # the coefficients of `odds_of` on citation, social and planted networks


@dataclass(frozen=True)
class Softening:
    """Evidence in [-1, 1] times `sharpness` is a logit, to which `prior` times the log share of its class is added."""

    sharpness: float = 4.0
    prior: float = 0.5

    def __call__(self, evidence: Planes, shares: NDArray[Any]) -> Planes:
        logits = evidence * np.float32(self.sharpness)
        logits += (self.prior * np.log(shares, dtype=np.float32))[:, None]
        np.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
        return logits


def fit_softening(evidence: Planes, shares: NDArray[Any], truth: NDArray[Any]) -> Softening:
    def surprise(softening: Softening) -> float:
        right = softening(evidence, shares)[truth, np.arange(len(truth))]
        return float(-np.log(right + 1e-3).sum() + np.log(softening.sharpness / Softening.sharpness) ** 2)

    choices = itertools.product(np.geomspace(0.3, 20, 24).tolist(), (0.0, 0.5, 1.0))
    return min(itertools.starmap(Softening, choices), key=surprise)


def odds_of(before: NDArray[Any], after: NDArray[Any]) -> Planes:
    """What predicts whether a label is right: a constant, and its log odds before and after relaxation."""
    shares = np.clip(np.array([before, after], np.float32), 1e-6, 1 - 1e-6)
    logits = np.log(shares / (1 - shares))
    return np.array([np.ones_like(logits[0]), logits[0], np.arcsinh(logits[1])])


def chance_right(odds: Planes, coefficients: Any = _USUAL_ODDS) -> Planes:
    return np.asarray(1 / (1 + np.exp(-sum(np.float32(c) * row for c, row in zip(coefficients, odds, strict=True)))))


def fit_confidence(odds: Planes, right: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Logistic regression, drawn toward the usual coefficients. A bound on the curvature makes each step safe."""
    coefficients, pull = np.array(_USUAL_ODDS), np.diag([1.0, 4.0, 4.0])
    step = np.linalg.inv(np.einsum("in,jn->ij", odds, odds, dtype=np.float64) / 4 + pull)
    for _ in range(100):
        slope = (odds * (right - chance_right(odds, coefficients))).sum(axis=1, dtype=np.float64)
        coefficients += step @ (slope - pull @ (coefficients - _USUAL_ODDS))
    return coefficients
