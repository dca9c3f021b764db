"""Traces that are kept on disk."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine import machine, template
from relaxmpi.vector import traces

from support import assert_same_bits

PROBLEM = rx.Problem.from_costs(rx.Lattice((13, 11)), np.random.default_rng(1).random((13, 11, 3), "f"), np.eye(3))


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Calling it forgets the traces in memory."""
    path = traces._path
    monkeypatch.setattr(traces, "_path", lambda key: (found := path(key)) and tmp_path / found.name)

    def forget():
        monkeypatch.setattr(machine, "_traced", traces.StoredTraces())
        return machine._traced

    return forget


def test_a_later_process_traces_nothing_and_knows_all_that_a_trace_tells(new_process, monkeypatch):
    first, expected = new_process(), rx.solve(PROBLEM, "trws", max_rounds=3)
    monkeypatch.delattr(template, "trace")
    second = new_process()
    assert_same_bits(rx.solve(PROBLEM, "trws", max_rounds=3), expected)
    assert first.keys() == second.keys() != set()
    for key, kernel in first.items():
        assert vars(second[key]) == {name: value for name, value in vars(kernel).items() if name != "body"}


@pytest.mark.parametrize("cause", ["source", "damage"])
def test_a_stale_trace_is_replaced(new_process, monkeypatch, tmp_path, cause):
    new_process(), rx.solve(PROBLEM, "trws", max_rounds=3)
    files = sorted(tmp_path.iterdir())
    if cause == "source":
        monkeypatch.setattr(traces, "_SOURCE", "edited")
    for path in files if cause == "damage" else ():
        path.write_bytes(path.read_bytes()[:-9])
    again = new_process()
    rx.solve(PROBLEM, "trws", max_rounds=3)
    assert all(hasattr(kernel, "body") for kernel in again.values())
    assert sorted(tmp_path.iterdir()) == files


def test_only_what_the_package_defines_is_kept():
    assert traces._path((rx.rules.trws.steps[0].function, 3)) is not None
    for foreign in (assert_same_bits, lambda node: node, object(), np.zeros(2)):
        assert traces._path((foreign, 3)) is None
