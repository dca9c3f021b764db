"""Accuracy of smooth, edges and match on public data, beside the usual methods. The figures of docs/applications.md.

Run it with the names of some of salinas, cora, edges and house, or with none for all. It exits with 1 on a miss.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import relaxmpi as rx
from relaxmpi.formats.known import read_known

DATA = Path(__file__).parents[2] / "shared" / "data"


def salinas():
    """Percent wrong among the labelled pixels, after logistic regression on 5 pixels a class; mean of 10 draws."""
    from scipy.io import loadmat
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    truth = loadmat(DATA / "multispectral" / "SalinasA_gt.mat")["salinasA_gt"]
    cube = loadmat(DATA / "multispectral" / "SalinasA_corrected.mat")["salinasA_corrected"]
    bands, classes, draws = scale(cube.reshape(truth.size, -1).astype(float)), np.unique(truth)[1:], []
    for rng in map(np.random.default_rng, range(10)):
        ids = np.concatenate([rng.choice(np.flatnonzero(truth == value), 5, replace=False) for value in classes])
        shares = LogisticRegression(max_iter=500).fit(bands[ids], truth.flat[ids]).predict_proba(bands)
        shares = shares.reshape(*truth.shape, -1)
        votes = np.eye(len(classes))[shares.argmax(axis=-1)]
        found = {"classifier": votes}
        found |= {f"majority {k}x{k}": ndimage.uniform_filter(votes, (k, k, 1)) + votes * 1e-6 for k in (3, 5, 7)}
        found = {name: classes[values.argmax(axis=-1)] for name, values in found.items()}
        found["smooth"] = rx.apps.smooth(shares, classes=classes).labels
        draws.append([100 * (labels != truth)[truth > 0].mean() for labels in found.values()])
    wrong = dict(zip(found, np.mean(draws, axis=0), strict=True))
    return wrong, wrong["smooth"] < min(wrong["classifier"] * 2 / 3, wrong["majority 3x3"], wrong["majority 5x5"])


def cora():
    """Percent right among the unknown nodes, with every tenth node known."""
    import networkx as nx

    graph = rx.load_graph(DATA / "graphs" / "cora_edgelist.txt")
    truth = read_known(DATA / "graphs" / "cora_labels.txt", graph)
    known, theirs = {node: truth[node] for node in range(0, len(truth), 10)}, graph.to_networkx()
    nx.set_node_attributes(theirs, known, "label")
    found = {
        "harmonic_function": dict(zip(theirs, nx.node_classification.harmonic_function(theirs), strict=True)),
        "smooth": rx.apps.smooth(graph, known).named_labels,
    }
    right = {name: 100 * np.mean([x[n] == truth[n] for n in truth.keys() - known.keys()]) for name, x in found.items()}
    return right, right["smooth"] > right["harmonic_function"]


def edges():
    """Exact-pixel F-measure on three shapes in noise; mean of 5 seeds. Canny gets its best settings for each noise."""
    from skimage.feature import canny

    y, x = np.indices((64, 64))
    disc, diamond = (x - 20) ** 2 + (y - 22) ** 2 <= 169, abs(x - 44) + abs(y - 42) <= 14
    shapes = 1.0 * (disc | diamond | ((abs(x - 15) <= 9) & (y >= 44) & (y <= 57)))
    cross = ndimage.generate_binary_structure(2, 1)
    truth, scores = ndimage.morphological_gradient(shapes, footprint=cross) > 0, {}

    def f_measure(found):
        return np.mean([2 * (one & truth).sum() / (one.sum() + truth.sum()) for one in found])

    for noise in (0.3, 0.4):
        images = [shapes + noise * np.random.default_rng(seed).standard_normal((64, 64)) for seed in range(5)]
        for name, options in {"start": {"max_rounds": 0}, "edges": {}, "contrast 1": {"contrast": 1}}.items():
            scores[f"noise {noise}, {name}"] = f_measure(rx.apps.edges(i, **options).labels != 8 for i in images)
        settings = itertools.product((1, 1.5, 2, 3), (0.6, 0.9, 1.2, 1.6, 2))
        lines = [[canny(i, sigma, high / 2, high, mode="nearest") for i in images] for sigma, high in settings]
        scores[f"noise {noise}, Canny"] = max(map(f_measure, lines))
    return scores, round(scores["noise 0.3, edges"], 3) >= 0.923 and round(scores["noise 0.4, edges"], 3) >= 0.838


def house():
    """Percent of landmarks right over all ordered pairs of the 7 frames, shuffled."""
    frames = [np.loadtxt(DATA / "matching" / f"house{number}") for number in (1, 11, 21, 41, 61, 81, 101)]
    rng, scores = np.random.default_rng(0), {}
    for name, clutter in (("plain", 0), ("5 clutter points and a rotation", 5)):
        right = []
        for model, seen in itertools.permutations(frames, 2):
            points = np.vstack([seen, rng.uniform(seen.min(axis=0), seen.max(axis=0), (clutter, 2))])
            order, turn = rng.permutation(len(points)), np.exp(2j * np.pi * rng.random() * bool(clutter))
            labels = rx.apps.match(model, (points[order].view(complex) * turn).view(float)).labels
            right.append(100 * (labels == order)[order < len(seen)].mean())
        scores |= {name: np.mean(right), f"{name}, worst pair": min(right)}
    return scores, scores["plain"] >= 95 and scores["5 clutter points and a rotation"] >= 85


if __name__ == "__main__":
    trials, missed = {trial.__name__: trial for trial in (salinas, cora, edges, house)}, False
    for chosen in sys.argv[1:] or trials:
        figures, met = trials[chosen]()
        print(f"{chosen}{'' if met else ' (MISSED)'}: {trials[chosen].__doc__}")
        print(*(f"  {name:45} {value:.3f}" for name, value in figures.items()), sep="\n", flush=True)
        missed |= not met
    sys.exit(missed)
