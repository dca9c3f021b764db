"""The classic rules improve a noisy classification for a few rounds and then spoil it (Diamond 1982). auto does not."""

import numpy as np

import relaxmpi as rx

GRID = rx.Lattice((64, 64), neighbors=8)
SIGNALS = np.array([[0, 0, 0], [1, 1, 0], [0, 1, 1]])  # of each class, in three bands
ROUNDS = [0, 1, 2, 3, 4, 5, 10, 20, 50, 100]


def true_map():
    """A disc, small squares and thin bars."""
    y, x = np.indices(GRID.shape)
    ones = ((x - 20) ** 2 + (y - 20) ** 2 <= 144) | ((y >= 40) & (x < 36) & (y % 8 < 3) & (x % 8 < 3))
    return np.where((x >= 40) & (x % 6 < 2), 2, ones)


def likelihoods(truth, noise, seed):
    seen = SIGNALS[truth] + noise * np.random.default_rng(seed).standard_normal((*truth.shape, 3))
    values = np.exp(-((seen[..., None, :] - SIGNALS) ** 2).sum(axis=-1) / (2 * noise**2))
    return values / values.sum(axis=-1, keepdims=True)


def classic_runs(graph, truth, initial):
    """By name: a problem and a rule. Coefficients are estimated from the true map."""
    correlation, ratio, conditional = (
        rx.estimate_coefficients(graph, truth, kind, labels=initial.shape[-1])
        for kind in ("correlation", "ratio", "conditional")
    )
    potts = rx.Problem.from_probabilities(graph, initial, rx.Potts())
    with_prior = rx.Problem.from_probabilities(graph, initial * ratio.prior, ratio)
    return {
        "rhz, Potts": (potts, "rhz"),
        "rhz, correlation": (potts.replace(compatibility=correlation), "rhz"),
        "peleg, ratio": (with_prior, "peleg"),
        "product, ratio": (with_prior, "product"),
        "linear, conditional": (potts.replace(compatibility=conditional), "linear"),
        "supervised, Potts": (potts, "supervised"),
        "anchored, Potts": (potts, "anchored"),
    }


def accuracy_by_round(noise=0.6, seeds=range(5)):
    truth, curves = true_map(), {}
    for seed in seeds:
        runs = classic_runs(GRID, truth, likelihoods(truth, noise, seed))
        for name, (problem, rule) in {**runs, "auto, Potts": (runs["rhz, Potts"][0], "auto")}.items():
            history = rx.solve(problem, rule, max_rounds=100, tol=None, truth=truth).history
            curves.setdefault(name, []).append(history["accuracy"])
    return {name: np.mean(found, axis=0) for name, found in curves.items()}


if __name__ == "__main__":
    print(f"{'round':20}", *(f"{number:5}" for number in ROUNDS))
    for name, curve in accuracy_by_round().items():
        print(f"{name:20}", *(f"{value:.3f}" for value in curve[ROUNDS]))
