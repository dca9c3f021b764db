"""Each criterion stops where a full history says that it should."""

import numpy as np
import pytest

import relaxmpi as rx

PROBLEM = rx.generate((24, 24), noise=0.8, scale=4)


@pytest.fixture(scope="module")
def full():
    return rx.solve(PROBLEM, "rhz", max_rounds=400, tol=None, truth=PROBLEM.truth).history


def first(mask):
    return int(np.flatnonzero(mask)[0])


def test_criteria(full):
    still = np.convolve(full["flips"][1:], np.ones(4), "valid") == 0
    expected = {
        "change:0.05": first(full["change"] <= 0.05),
        "gap:2": first(full["gap"] <= 2),
        "objective:0.001": 1 + first(np.diff(full["objective"]) <= 0.001 * abs(full["objective"][:-1])),
        "labels:4": 4 + first(still),
    }
    for stop, rounds in expected.items():
        result = rx.solve(PROBLEM, "rhz", max_rounds=400, stop=stop)
        assert (result.rounds, result.stop_reason) == (rounds, stop.split(":")[0].replace("change", "converged"))
    assert rx.solve(PROBLEM, "rhz", max_rounds=400, stop=list(expected)).rounds == min(expected.values())


def test_the_best_round_is_returned(full):
    result = rx.solve(PROBLEM, "rhz", max_rounds=40, keep="best", truth=PROBLEM.truth)
    best = int(full["accuracy"][:41].argmax())
    again = rx.solve(PROBLEM, "rhz", max_rounds=best)
    assert 0 < best == result.details["kept_round"] < result.rounds == 40
    assert result.state.tobytes() == again.state.tobytes() and result.energy == again.energy
    assert (result.labels == PROBLEM.truth).mean() == full["accuracy"][best]


def test_accuracy_counts_only_known_nodes():
    truth = np.where(np.arange(24) < 5, PROBLEM.truth.astype(int), -1)
    result = rx.solve(PROBLEM, "rhz", max_rounds=3, truth=truth)
    chosen = np.take_along_axis(result.state, truth[..., None], -1)[:, :5]
    assert result.history["accuracy"][3] == (result.labels == truth)[:, :5].mean()
    assert result.history["log_loss"][3] == pytest.approx(-np.log(chosen).mean(), rel=1e-5)


def test_a_cycle_is_reported_as_one():
    swap = rx.Problem.from_probabilities(rx.Graph([(0, 1)]), np.eye(3)[:2], np.eye(3)[None])
    result = rx.solve(swap, "linear")
    assert (result.stop_reason, result.details["period"]) == ("cycle", 2)
    assert rx.solve(swap, "linear", tol=None).stop_reason == "max_rounds"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": "soon"}, "stop takes"),
        ({"stop": "gap:x"}, "stop takes"),
        ({"keep": "truth"}, "give the true labels"),
        ({"keep": "score"}, "records no score"),
        ({"truth": np.zeros(3)}, "truth must have shape"),
        ({"truth": np.full((24, 24), 3)}, "truth holds 3"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rx.InputError, match=message):
        rx.solve(PROBLEM, "rhz", **options)
