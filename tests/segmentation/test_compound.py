"""The compound MRF's energies and estimates against the method's worked examples and plain loops."""

import numpy as np
import pytest
from scipy import optimize, special
from skimage.metrics import variation_of_information
from sklearn.metrics import rand_score

import relaxmpi as rx
from relaxmpi.apps.compound import bilevel_weights, bond_tables
from relaxmpi.apps.pseudolikelihood import Pseudolikelihood, homotopy

LEVELS = np.array([[0, 0, 0], [0.4, 0.2, 0], [2, 0.3, -1]])
LABELS = np.array([[0, 0, 1, 1], [0, 0, 1, 2], [0, 1, 2, 2], [1, 0, 2, 2]])


def prior(model, shape=(4, 4), theta=(0.8, 0.5), **more):
    return rx.apps.compound_problem(shape, np.zeros((*shape, 3), np.float32), LEVELS, *theta, model=model, **more)


def test_ohta():
    assert rx.apps.ohta(np.uint8([200, 100, 50])) == pytest.approx([116.6667, 75, -12.5])


def test_misclassification_matches_labels():
    assert rx.apps.misclassification([1, 1, 0, 0, 2, 2, 2, 0], [0, 0, 0, 1, 1, 2, 2, 1]) == 25
    assert rx.apps.misclassification([0, 1, 2, 3], [7, 7, 9, 9]) == 50


def test_agreement_against_other_libraries():
    one, other = np.random.default_rng(0).integers(0, 4, (2, 9, 11))
    assert rx.apps.rand_index(one, other) == pytest.approx(rand_score(one.ravel(), other.ravel()))
    assert rx.apps.variation_of_information(one, other) == pytest.approx(variation_of_information(one, other).sum())


@pytest.mark.parametrize(
    ("model", "known"), [("plain", 6.224), ("literal", 20.588), ("compound", 14.172), ("constrained", 14.172 + 1.20543)]
)
def test_known_energies(model, known):
    assert prior(model, constraint=1).energy(LABELS) == pytest.approx(known, abs=1e-6)


def test_the_bilevel_field_weights_only_the_lines(tmp_path):
    rng = np.random.default_rng(0)
    weights, (squares, lines) = [rng.random((4, 3)), rng.random((3, 4))], bond_tables(LEVELS, "literal")
    bonds = (LABELS[:, :-1], LABELS[:, 1:]), (LABELS[:-1], LABELS[1:])
    known = sum((0.8 * squares[ends] + 0.5 * w * lines[ends]).sum() for w, ends in zip(weights, bonds, strict=True))
    prior("literal", line_weights=weights).save(tmp_path)
    assert rx.load(tmp_path).energy(LABELS) == pytest.approx(known)


def test_the_bilevel_field_has_three_zones():
    row = np.repeat(np.float32([0, 1, 1.2, 1.24]), 10)
    along, down = bilevel_weights(np.tile(row, (1, 3, 1)))
    assert along[1, [4, 9, 19, 29]] == pytest.approx([1, 0.25, np.exp(-1), 1], rel=1e-4) and (down == 1).all()


def test_known_pseudolikelihood():
    value, gradient, hessian = Pseudolikelihood(LABELS, bond_tables(LEVELS, "plain"), ridge=0)(np.array([0.8, 0.5]))
    known = [0.786001, -0.002521, -0.144141, 0.027753, -0.001237, -0.001237, 0.918384]
    assert [value, *gradient, *hessian.flat] == pytest.approx(known, abs=1e-6)


@pytest.mark.parametrize(("start", "steps"), [((0, 0), 10), ((5, 5), 11), ((-10, 20), 13), ((50, -30), 18)])
def test_known_homotopy(start, steps):
    theta, taken = homotopy(Pseudolikelihood(LABELS, bond_tables(LEVELS, "plain"), ridge=0), start)
    assert theta == pytest.approx([0.894999, 0.741952], abs=1e-6) and abs(taken - steps) <= 1


def test_pseudolikelihood_follows_the_energy():
    """With unsymmetric tables and weighted lines, against conditionals from whole energies and a general optimiser."""
    rng = np.random.default_rng(1)
    weights = [rng.random((4, 3)), rng.random((3, 4))]
    problem, conditionals = prior("literal", line_weights=weights), []
    for site in range(16):
        energies = np.array([problem.energy(np.where(np.arange(16) == site, a, LABELS.ravel())) for a in range(3)])
        conditionals.append(-special.log_softmax(-energies)[LABELS.flat[site]])
    tables = bond_tables(LEVELS, "literal")
    assert Pseudolikelihood(LABELS, tables, weights, 0)(np.array([0.8, 0.5]))[0] == pytest.approx(np.mean(conditionals))
    objective = Pseudolikelihood(LABELS, tables, weights)
    best = optimize.minimize(lambda theta: objective(theta)[0], [0, 0], tol=1e-10).x
    assert homotopy(objective, (0.1, 0.5))[0] == pytest.approx(best.clip(0), abs=1e-4)


def test_parameters_come_back_from_samples_of_the_prior():
    problem, tables = prior("plain", (96, 96), (1.5, 0.3)), bond_tables(LEVELS, "plain")
    samples = [rx.solve(problem, "gibbs", max_rounds=200, seed=seed).labels for seed in range(5)]
    alpha, beta = np.mean([homotopy(Pseudolikelihood(each, tables, ridge=0), (0, 0))[0] for each in samples], axis=0)
    assert alpha == pytest.approx(1.5, abs=0.2) and beta == pytest.approx(0.3, abs=0.02)
