"""The energy of `smooth`, in whole thousandths, by bkgco's expansion. It is given the strength.

It stops as soon as its energy is as low as `goal`, or falls by under 0.01% a cycle.
"""

import sys

import numpy as np
from bkgco import GCO

_OFFSETS = {2: [(0, 1), (1, 0), (1, 1), (1, -1)], 3: [(0, 0, 1), (0, 1, 0), (1, 0, 0)]}


def _links(shape, strength):
    ids, first, second, weights = np.arange(np.prod(shape), dtype=np.int32).reshape(shape), [], [], []
    for offset in _OFFSETS[len(shape)]:
        for ends, sign in ((first, -1), (second, 1)):
            ends.append(ids[tuple(slice(max(sign * step, 0), min(sign * step, 0) or None) for step in offset)].ravel())
        weights.append(np.full(len(first[-1]), round(1000 * strength / np.linalg.norm(offset)), np.int32))
    return (np.concatenate(first), np.concatenate(second)), np.concatenate(weights)


def smooth(shares, strength, goal):
    shape, m = shares.shape[:-1], shares.shape[-1]
    costs = np.rint(-1000 * np.log(shares + 1e-3)).astype(np.int32).reshape(-1, m)
    cut = GCO(len(costs), m).set_data_cost(costs).set_smooth_cost(1 - np.eye(m, dtype=np.int32))
    cut.set_neighbors(*_links(shape, strength)).set_labeling(costs.argmin(axis=1).astype(np.int32))
    energies = [np.inf] * (m + 1)
    while energies[-1] > 1000 * goal and energies[-1] <= energies[-1 - m] * (1 - 1e-4):
        cut.alpha_expansion((len(energies) - 1) % m)
        energies.append(cut.compute_energy())
    return cut.get_labeling().astype(np.uint8).reshape(shape)


if __name__ == "__main__":
    shares, strength, goal, out = sys.argv[1:]
    np.save(f"{out}/labels.npy", smooth(np.load(shares), float(strength), float(goal)))
