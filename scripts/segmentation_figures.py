"""Prints the figures of docs/segmentation.md. Name some of the parts, or none for all."""

import sys
from pathlib import Path

import numpy as np
from skimage.segmentation import felzenszwalb
from sklearn.cluster import KMeans

import relaxmpi as rx

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from segmentation import scenes

from support import DATA

MODELS = [
    {},
    {"keep_shading": True},
    {"rule": "anneal"},
    {"model": "plain"},
    {"model": "plain", "rule": "trws"},
    {"model": "plain", "lines": "bilevel"},
    {"model": "literal"},
    {"model": "compound"},
    {"model": "compound", "lines": "bilevel"},
    {"model": "constrained"},
]


def show(name, *figures, digits=2):
    print(f"| {name} | " + " | ".join(f"{figure:.{digits}f}" for figure in figures) + " |", flush=True)


def tuning():
    """Percent wrong on maps 3 to 7, noise then texture, after tuning on maps 0 to 2."""
    sets, five = ([scenes.noisy_map(j) for j in range(8)], list(scenes.textured_maps())), rx.rules.acyclic(trees=5)
    truths = [scenes.wavy_map(j) for j in range(8)]
    show("classifier", *(scenes.percent_wrong(each, five, max_rounds=0) for each in sets))
    show("untuned", *(scenes.percent_wrong(each, five) for each in sets))
    for mode in ("weights", "shared", "per-tree"):
        tuned = [rx.tune_acyclic(each[:3], truths[:3], mode, rule=five) for each in sets]
        show(mode, *(scenes.percent_wrong(each, found.rule) for each, found in zip(sets, tuned, strict=True)))
    rated = rx.cross_validate_acyclic(sets[0], truths, rule=five)
    show("four folds on noise, and the q of each", rated.error, *(fold.tuning.q[0] for fold in rated.folds))


def outex():
    """Percent wrong on each mosaic, and the mean."""
    (mosaics, truth), errors = scenes.outex(DATA / "texture"), []
    for image in mosaics:
        model = rx.apps.train_texture(image, scenes.centre_marks(truth))
        choices = {"max_rounds": 0}, {}, {"rule": "trws"}
        errors.append([100 * (rx.apps.texture(image, model=model, **c).labels - 1 != truth).mean() for c in choices])
    for name, row in zip(("classifier", "acyclic", "trws"), np.transpose(errors), strict=True):
        show(name, *row, row.mean())


def discs():
    """Percent misclassified over five noise seeds: noise 0.05, noise 0.10, and blur 1.5 before noise 0.05."""
    for choices in MODELS:
        pictures = (
            [scenes.discs(noise, seed, blur) for seed in range(5)] for noise, blur in ((0.05, 0), (0.1, 0), (0.05, 1.5))
        )
        errors = (
            [rx.apps.segment(x, 5, truth=t, **choices).details["misclassification"] for x, t in each]
            for each in pictures
        )
        show(choices, *map(np.mean, errors))


def bsds():
    """Rand index and variation of information."""

    def kmeans(image):
        return KMeans(5, random_state=0).fit_predict(image.reshape(-1, 3) / 255).reshape(image.shape[:2])

    methods = {"k-means": kmeans, "felzenszwalb": lambda image: felzenszwalb(image, scale=300, sigma=0.8, min_size=200)}
    for choices in [*({"seed": seed} for seed in range(1, 5)), *MODELS]:
        methods[str(choices)] = lambda image, choices=choices: rx.apps.segment(image, 5, **choices).labels
    for name, method in methods.items():
        show(name, *scenes.bsds_scores(DATA / "bsds500", method), digits=3)


PARTS = {part.__name__: part for part in (tuning, outex, discs, bsds)}
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}: {PARTS[name].__doc__}")
    PARTS[name]()
