"""How strongly to smooth, from how sure the classifier is and how large its regions are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from relaxmpi.apps.layers import sample_boxes
from relaxmpi.apps.scores import Scores

# Fitted to fields with a known truth: regions 3 to 30 pixels wide under light to heavy noise, and land cover.
_GAIN, _MOST = 0.33, 1.2
_UNSEEN_PERSISTENCE = 0.75  # where the sample shows one class only
_LAGS = (8, 4, 2, 1)
_ENOUGH = 10  # pixels, for a class to count


def _persistence(agreeing: dict[int, int], pairs: dict[int, int], chance: float) -> float:
    """The correlation between the true classes of neighbours.

    Noise scales down the agreement of the classifier's labels at all distances beyond its own grain alike, so the
    ratio at two such distances is free of it.
    """
    if chance > 1 - 1e-4 or not (pairs[1] and pairs[2]):
        return _UNSEEN_PERSISTENCE
    above = {lag: (agreeing[lag] / pairs[lag] - chance) / (1 - chance) for lag in pairs if pairs[lag]}
    if above[1] < 3 / math.sqrt(pairs[1]):
        return 0.0
    coarse = above.get(8, 0) > 0 and above.get(4, 0) > 12 / math.sqrt(pairs[8])
    return min(max(above[2] / above[1], (above[8] / above[4]) ** 0.25 if coarse else 0, 0.3), 0.99)


def estimate_strength(scores: Scores, axes: Sequence[int]) -> float:
    """The cost of a pair that differs, on four neighbours. Regions are measured along `axes`."""
    m = len(scores.classes)
    if m < 2:
        return 0.0
    agreeing, pairs = dict.fromkeys(_LAGS, 0), dict.fromkeys(_LAGS, 0)
    seen, counts, leads, spreads = np.zeros((4, m))
    for box in sample_boxes(scores.layer.shape):
        costs, present = scores.costs(box), scores.present(box)
        labels, best, second = np.zeros(present.shape, np.int16), costs[0], np.float32(np.inf)
        for label in range(1, m):
            labels[costs[label] < best] = label
            best, second = np.minimum(best, costs[label]), np.minimum(second, np.maximum(best, costs[label]))
        present = present & (costs.max(axis=0) > best)
        backed = np.zeros_like(present)  # by a neighbour with the same label
        for axis in axes:
            line, valid = np.moveaxis(labels, axis, 0), np.moveaxis(present, axis, 0)
            for lag in _LAGS:
                both = valid[lag:] & valid[:-lag]
                same = both & (line[lag:] == line[:-lag])
                pairs[lag] += int(np.count_nonzero(both))
                agreeing[lag] += int(np.count_nonzero(same))
            np.moveaxis(backed, axis, 0)[1:] |= same  # of the last lag, which is 1
        seen += np.bincount(labels[present], minlength=m)
        counts += np.bincount(labels[backed], minlength=m)
        leads += np.bincount(labels[backed], (second - best)[backed], m)
        spreads += np.bincount(labels[backed], ((costs - best).sum(axis=0) / (m - 1))[backed], m)
    # Every class counts alike, or a large and certain background would set a strength that wipes out small objects.
    used = (counts >= min(_ENOUGH, counts.max())) & (leads > 0)
    if not used.any():
        return 0.0
    margin = math.exp(np.log(np.sqrt(leads * spreads)[used] / counts[used]).mean())
    persistence = _persistence(agreeing, pairs, float(np.square(seen / seen.sum()).sum()))
    return margin * min(_GAIN * math.sqrt(persistence / (1 - persistence)), _MOST)
