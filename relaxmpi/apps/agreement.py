"""How well a segmentation agrees with a reference, when the numbers of its labels mean nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.model.errors import InputError

_MOST_MATCHED = 1 << 24  # entries of a confusion matrix


def _confusion(labels: ArrayLike, truth: ArrayLike) -> Any:
    from scipy.sparse import coo_array

    if np.shape(labels) != np.shape(truth) or not np.size(labels):
        raise InputError(f"labels and truth need one shape, not empty, but have {np.shape(labels)}, {np.shape(truth)}")
    numbers = tuple(np.unique(np.ravel(each), return_inverse=True)[1] for each in (labels, truth))
    return coo_array((np.ones(np.size(labels)), numbers)).tocsr()


def misclassification(labels: ArrayLike, truth: ArrayLike) -> float:
    """The percentage of wrong pixels after the best one-to-one matching of labels to true classes."""
    from scipy.optimize import linear_sum_assignment

    counts = _confusion(labels, truth)
    if counts.shape[0] * counts.shape[1] > _MOST_MATCHED:
        raise InputError(f"{counts.shape[0]} labels and {counts.shape[1]} true classes are too many to match")
    counts = counts.toarray()
    return float(100 * (1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()))


def rand_index(labels: ArrayLike, truth: ArrayLike) -> float:
    """The share of pixel pairs that both segmentations join, or both separate."""
    counts, size = _confusion(labels, truth), np.size(labels)
    both, one, other = (np.square(each).sum() for each in (counts.data, counts.sum(axis=1), counts.sum(axis=0)))
    return float(1 - (one + other - 2 * both) / max(size * (size - 1), 1))


def variation_of_information(labels: ArrayLike, truth: ArrayLike) -> float:
    """In bits: what each segmentation leaves unknown about the other."""
    shares = _confusion(labels, truth) / np.size(labels)
    both, one, other = (-(p * np.log2(p)).sum() for p in (shares.data, shares.sum(axis=1), shares.sum(axis=0)))
    return float(2 * both - one - other)


def connected_regions(labels: ArrayLike) -> NDArray[Any]:
    """A number from 0 for each 4-connected region of one label. A label of -1 stays -1."""
    from skimage.measure import label

    return np.asarray(label(np.asarray(labels), background=-1, connectivity=1) - 1)
