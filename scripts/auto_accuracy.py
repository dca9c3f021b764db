"""How far auto ends from the best round of any classic rule, in points of accuracy, on maps of many kinds.

Usage: python scripts/auto_accuracy.py [SEED]
"""

import sys

import numpy as np
from examples.peak_and_decay import GRID, classic_runs, true_map
from scipy.ndimage import gaussian_filter

import relaxmpi as rx

NOISES = (0.3, 0.5, 0.75, 1.0)


def maps(seed):
    """By name, the arguments of rx.generate."""
    y, x = np.indices(GRID.shape)
    rng = np.random.default_rng(seed)

    def blobs(width):
        return gaussian_filter(rng.standard_normal((3, *GRID.shape)), (0, width, width)).argmax(axis=0)

    drawn = {
        "disc, squares and bars": true_map(),
        "small blobs": blobs(1.5),
        "large blobs": blobs(6),
        "squares of 5": (x // 5 + y // 5) % 3,
        "diagonal stripes": (x + y) // 6 % 3,
        "lines one node wide": np.where(x % 12 == 3, 1, 2 * (y % 12 == 5)),
    }
    return {name: {"graph": GRID, "source": truth} for name, truth in drawn.items()} | {
        "regions, 4 neighbours": {"graph": (96, 96)},
        "regions, 6 labels": {"graph": GRID, "labels": 6, "scale": 16},
        "volume": {"graph": (20, 20, 20), "scale": 7},
        "geometric graph": {"graph": "geometric", "nodes": 8000, "scale": 8},
        "power-law graph": {"graph": "power-law", "nodes": 8000},
        "chain": {"graph": (8000,), "scale": 30},
    }


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    print("| Noise |", " | ".join(map(str, NOISES)), "|\n" + "| --- " * (1 + len(NOISES)) + "|")
    for name, arguments in maps(seed).items():
        margins = []
        for noise in NOISES:
            problem = rx.generate(**arguments, noise=noise, seed=seed)
            truth = problem.truth
            runs = classic_runs(problem.graph, truth, problem.unary).values()
            best = max(rx.solve(*run, max_rounds=50, truth=truth).history["accuracy"].max() for run in runs)
            margins.append(f"{100 * ((rx.solve(problem).labels == truth).mean() - best):+.1f}")
        print(f"| {name} |", " | ".join(margins), "|", flush=True)
