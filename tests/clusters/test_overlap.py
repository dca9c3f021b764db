"""On large problems the stopping test is combined during the next round."""

from collections import Counter

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine import history
from relaxmpi.parallel.world import World, world_of

from support import assert_same_bits


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setattr(history, "_SMALL", 0)
    rng = np.random.default_rng(1)
    return rx.Problem.from_costs(rx.Lattice((13, 11)), rng.random((13, 11, 3), np.float32), rng.random((3, 3)))


@pytest.mark.parametrize(("rule", "tol", "later"), [("rhz", 0.05, 2), ("trws", 1e-3, 2), ("icm", 0, 0)])
def test_a_run_stops_two_rounds_after_the_round_that_was_tested(problem, monkeypatch, tmp_path, rule, tol, later):
    prompt = rx.solve(problem, rule, tol=tol)
    monkeypatch.setattr(history, "OVERLAPPED", 0)
    result = rx.solve(problem, rule, tol=tol)
    assert (result.rounds, result.stop_reason) == (prompt.rounds + later, prompt.stop_reason)
    assert result.energy == pytest.approx(problem.energy(result.labels), rel=1e-12)
    assert result.state.tobytes() == rx.solve(problem, rule, tol=None, max_rounds=result.rounds).state.tobytes()


@pytest.mark.parametrize("rule", ["icm", "discrete"])
def test_a_fixed_point_has_the_same_history_when_it_is_noticed_late(problem, monkeypatch, rule):
    if rule == "discrete":
        domains = np.ones((13, 11, 9), bool)
        domains[0, :, :-1] = False
        problem = rx.Problem.from_constraints(problem.graph, domains, abs(np.subtract.outer(range(9), range(9))) < 2)
    prompt = rx.solve(problem, rule)
    monkeypatch.setattr(history, "OVERLAPPED", 0)
    late = rx.solve(problem, rule)
    assert_same_bits(late, prompt)
    assert late.history["flips"][-1] == prompt.history["flips"][-1] > 0


@pytest.mark.parametrize("left", [2, 1])
def test_a_checkpoint_keeps_a_test_that_is_under_way(problem, monkeypatch, tmp_path, left):
    monkeypatch.setattr(history, "OVERLAPPED", 0)
    expected = rx.solve(problem, "rhz", tol=0.05)

    def end_in_last_round(row):
        assert row["round"] < expected.rounds, "ended"

    with pytest.raises(AssertionError, match="ended"):
        every = expected.rounds - left
        rx.solve(problem, "rhz", tol=0.05, checkpoint=tmp_path, checkpoint_every=every, progress=end_in_last_round)
    assert (tmp_path / "checkpoint" / f"run-0-round-{every}").exists()
    assert_same_bits(rx.resume(tmp_path), expected)


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize(("rule", "tol"), [("rhz", 0.05), ("trws", 1e-3), ("icm", 0)])
def test_same_bits_and_no_more_collective_calls_than_measured_rounds(problem, monkeypatch, rule, tol):
    monkeypatch.setattr(history, "OVERLAPPED", 0)
    assert_same_bits(rx.solve(problem, rule, tol=tol), rx.solve(problem, rule, tol=tol, comm=World()))
    calls, counts = [], []
    for name in ("_roll_call", "begin_totals", "reduce", "allgather", "gather", "broadcast", "swap_rows", "barrier"):
        method = getattr(World, name)
        monkeypatch.setattr(World, name, lambda *given, name=name, method=method: calls.append(name) or method(*given))
    for rounds in (40, 104):
        rx.solve(problem, rule, tol=None, max_rounds=rounds, progress=len)
        counts.append(Counter(calls))
        calls.clear()
    counts[1].subtract(counts[0])
    assert {name: more for name, more in counts[1].items() if more} == {"begin_totals": 2}


@pytest.mark.mpi
def test_an_error_in_progress_reaches_every_rank(problem, monkeypatch):
    monkeypatch.setattr(history, "OVERLAPPED", 0)
    with pytest.raises((ZeroDivisionError, RuntimeError), match="division"):
        rx.solve(problem, "rhz", tol=None, max_rounds=70, progress=lambda row: 1 / (row["round"] - 1))


@pytest.mark.mpi
def test_totals_are_exact():
    world = world_of()
    sums = [[(-1) ** rank * (3**1300 + rank), -(rank + 1) << 2100, -1] for rank in range(world.size)]
    found = world.begin_totals(sums[world.rank], [2**64 - 1 if world.rank else 5, world.rank])()
    assert found == [*map(sum, zip(*sums, strict=True)), 2**64 - 1, world.size - 1]
