"""The example scripts against the figures that were worked out for their methods."""

import numpy as np
import pytest

import relaxmpi as rx

from support import data

PEAK_AND_DECAY = {
    "rhz, Potts": ".805 .920 .961 .971 .973 .973 .963 .947 .931 .923",
    "rhz, correlation": ".805 .853 .895 .925 .946 .956 .972 .966 .940 .921",
    "peleg, ratio": ".867 .926 .959 .967 .959 .935 .793 .623 .489 .415",
    "product, ratio": ".867 .963 .923 .874 .849 .830 .739 .704 .668 .648",
    "linear, conditional": ".805 .842 .820 .773 .734 .734 .734 .734 .734 .734",
    "supervised, Potts": ".805 .906 .948 .963 .969 .971 .972 .971 .969 .966",
    "anchored, Potts": ".805 .940 .957 .961 .962 .962 .962 .962 .962 .962",
}


def test_peak_and_decay(example):
    script = example("peak_and_decay")
    curves = script.accuracy_by_round()
    for name, expected in PEAK_AND_DECAY.items():
        np.testing.assert_allclose(curves[name][script.ROUNDS], np.array(expected.split(), float), atol=1e-3)
    assert curves["auto, Potts"][-1] > max(curves[name].max() for name in PEAK_AND_DECAY)


def test_the_evaluation_stop_picks_an_early_round(example):
    script = example("peak_and_decay")
    truth = script.true_map()
    for seed in range(5):
        problem = rx.Problem.from_probabilities(script.GRID, script.likelihoods(truth, 0.6, seed), rx.Potts())
        result = rx.solve(problem, "rhz", stop="evaluation")
        assert result.details["kept_round"] in (2, 3) and result.stop_reason == "evaluation"
        assert 0.9545 < (result.labels == truth).mean() < 0.9745


@pytest.mark.parametrize("noise", [0.3, 0.7, 1.0])
@pytest.mark.parametrize("scale", [3, 7, 25])
def test_auto_ends_within_a_point_of_the_best_round_of_any_rule(example, scale, noise):
    script = example("peak_and_decay")
    truth = rx.generate(script.GRID, scale=scale, seed=11).truth
    runs = script.classic_runs(script.GRID, truth, script.likelihoods(truth, noise, 11))
    best = max(rx.solve(*run, max_rounds=30, truth=truth).history["accuracy"].max() for run in runs.values())
    for name in ("rhz, Potts", "rhz, correlation", "peleg, ratio", "linear, conditional"):
        assert (rx.solve(runs[name][0]).labels == truth).mean() > best - 0.01, name


def test_auto_on_a_chain_beats_every_round_of_rhz():
    chain = rx.generate((3000,), noise=1.0, scale=30)
    best = rx.solve(chain, "rhz", truth=chain.truth).history["accuracy"].max()
    assert (rx.solve(chain).labels == chain.truth).mean() > best + 0.03


def test_marr_poggio(example):
    script = example("marr_poggio")
    found = [np.mean([script.share_right(seed, rounds) for seed in range(5)]) for rounds in (0, 1, 3, 14)]
    np.testing.assert_allclose(found, [0.007, 0.193, 0.817, 0.976], atol=1e-3)
    looser = np.mean([script.share_right(seed, 14, script.cooperate(threshold=3)) for seed in range(5)])
    assert looser == pytest.approx(0.935, abs=1e-3)


def test_cipher(example):
    script = example("cipher")
    texts = [script.read_symbols(data(f"text/{name}")) for name in ("alice29.txt", "plrabn12.txt.gz")]
    for training, other in (texts, texts[::-1]):
        assert script.trial(script.passage(other, len(other) // 2), training)[2] >= 0.95
