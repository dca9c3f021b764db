"""The acyclic rule on the method's own pictures, and the search for its parameters."""

import numpy as np
import pytest
from segmentation.scenes import noisy_map, percent_wrong, textured_maps, wavy_map

import relaxmpi as rx
from relaxmpi.parallel.spanning import LATTICE_TREES
from relaxmpi.solvers.tuning import Point, gauss_seidel

NOISY = [noisy_map(j) for j in range(8)]
CROP = np.s_[24:48, 36:60]
SMALL = [rx.Problem.from_probabilities(rx.Lattice((24, 24)), each.unary[CROP], rx.Potts()) for each in NOISY[:3]]
TRUTHS = [wavy_map(j)[CROP] for j in range(3)]
PAIR = rx.rules.acyclic(trees=2, q=0.5)


def wrong(rule, numbers=range(3)):
    return 100 * np.mean([rx.solve(SMALL[j], rule, max_rounds=2).labels != TRUTHS[j] for j in numbers])


@pytest.mark.parametrize(
    ("params", "rounds", "known"),
    [({}, 0, 43.45), ({}, 1, 1.47), ({}, 10, 1.06), ({"trees": 4}, 10, 1.09), ({"q": 0.6}, 10, 3.59),
     ({"q": 0.9999}, 10, 2.73)],
)  # fmt: skip
def test_known_errors_on_noise(params, rounds, known):
    found = percent_wrong(NOISY, rx.rules.acyclic(**{"trees": 5} | params), max_rounds=rounds)
    assert found == pytest.approx(known, abs=0.006)


def test_known_errors_of_single_trees():
    found = [percent_wrong(NOISY, rx.rules.acyclic(trees=name)) for name in LATTICE_TREES]
    assert (min(found), max(found)) == pytest.approx((3.17, 4.89), abs=0.006)


def test_known_errors_on_textures():
    problems, five = list(textured_maps()), rx.rules.acyclic(trees=5)
    found = [percent_wrong(problems, rule) for rule in (five, five(q=0.9999), five(temper=0.1))]
    assert found == pytest.approx([20.11, 14.94, 15.30], abs=0.3)


@pytest.mark.parametrize(
    ("mode", "q"), [("weights", (0.95,) * 3), ("shared", (0.8,) * 3), ("per-tree", (0.7, 0.8, 0.99))]
)
def test_the_search_moves_its_modes_coordinates(mode, q):
    def distance(point):
        return np.abs(np.subtract(point.q, (0.7, 0.8, 0.99))).sum() + abs(point.weights[1] - 0.6)

    best = gauss_seidel(distance, Point((0.95,) * 3, (1 / 3,) * 3), mode, labels=3)
    assert best.q == q and best.weights[1] == pytest.approx(0.6) and sum(best.weights) == pytest.approx(1)


def test_a_tie_keeps_the_start():
    start = Point((0.95, 0.95), (0.5, 0.5))
    assert gauss_seidel(lambda point: 7, start, "per-tree", labels=2) == start


def test_tuning_lowers_the_error_that_it_reports():
    tuned = rx.tune_acyclic(SMALL, TRUTHS, "per-tree", rule=PAIR, max_rounds=2)
    assert tuned.error == pytest.approx(wrong(tuned.rule)) and tuned.error < wrong(PAIR) / 2


def test_a_solve_can_tune_itself_on_some_known_labels():
    known = np.where(np.arange(24) % 3, -1, TRUTHS[0])
    result = rx.solve(SMALL[0], PAIR(tune="shared"), truth=known, max_rounds=2)
    tuning = result.details["tuning"]
    assert tuning["known"] == 192 and result.options["params"]["q"][0] > 0.5
    assert tuning["wrong_before"] > tuning["wrong_after"] == ((known >= 0) & (result.labels != known)).sum()


@pytest.mark.parametrize("scheme", ["hybrid", "grid"])
def test_folds_are_tuned_without_the_problems_that_rate_them(scheme):
    rule = PAIR if scheme == "hybrid" else PAIR(trees=1)
    found = rx.cross_validate_acyclic(SMALL, TRUTHS, folds=2, scheme=scheme, rule=rule, max_rounds=2)
    assert [fold.held_out for fold in found.folds] == [[0, 1], [2]]
    for fold, others in zip(found.folds, ([2], [0, 1]), strict=True):
        assert fold.error == pytest.approx(wrong(fold.tuning.rule, fold.held_out))
        assert fold.tuning.error == pytest.approx(wrong(fold.tuning.rule, others))
    assert found.error == pytest.approx(np.mean([fold.error for fold in found.folds]))
    assert found.tuning.error == pytest.approx(wrong(found.tuning.rule))
    if scheme == "grid":
        assert len(found.error_by_q) == 9 and found.error_by_q[found.tuning.q[0]] == min(found.error_by_q.values())


def test_a_classifier_is_retrained_for_each_fold():
    asked = []
    rx.cross_validate_acyclic(lambda seen: asked.append(seen) or SMALL, TRUTHS, rule=PAIR(trees=1), max_rounds=1)
    assert asked == [[1, 2], [0, 2], [0, 1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.tune_acyclic(SMALL, TRUTHS, "all"), "weights, shared, per-tree"),
        (lambda: rx.tune_acyclic(SMALL, TRUTHS[:2]), "each of the 2 truths"),
        (lambda: rx.tune_acyclic(SMALL[0], TRUTHS[0] + 3), "labels are 0 to 2"),
        (lambda: rx.tune_acyclic(SMALL[0], TRUTHS[0] - 3), "no node"),
        (lambda: rx.tune_acyclic(SMALL, TRUTHS, rule="trws"), "only rule acyclic"),
        (lambda: rx.cross_validate_acyclic(SMALL, TRUTHS, folds=4), "from 2 to"),
        (lambda: rx.solve(SMALL[0], PAIR(tune="shared")), "needs truth"),
    ],
)
def test_bad_tuning(call, message):
    with pytest.raises(rx.InputError, match=message):
        call()
