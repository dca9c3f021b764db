"""Starting ranks, and ending them all when one fails."""

import numpy as np
import pytest

import relaxmpi as rx

from support import assert_same_bits, command, mpirun

SCRIPT = """
import sys
import numpy as np
from mpi4py import MPI
import relaxmpi as rx
problem = rx.Problem.from_costs(rx.Lattice((8, 8)), np.zeros((8, 8, 2)), rx.Potts(1))
def trip(*_):
    if MPI.COMM_WORLD.rank == {rank}:
        {failure}
{program}
"""
PROGRAMS = {
    "before": "trip(); rx.solve(problem, 'rhz')",
    "between": "rx.solve(problem, 'rhz'); trip(); rx.solve(problem, 'rhz')",
    "in steps": "for step in rx.steps(problem, 'rhz', tol=None): trip()",
    "in a callback": "rx.solve(problem, 'rhz', progress=trip)",
}


@pytest.mark.parametrize("failure", ["raise KeyError('tr' + 'ipped')", "sys.exit('tr' + 'ipped')"])
@pytest.mark.parametrize("when", PROGRAMS)
def test_a_failure_on_one_rank_ends_the_job_with_one_message(when, failure):
    script = SCRIPT.format(rank=0 if when == "in a callback" else 1, failure=failure, program=PROGRAMS[when])
    job = mpirun(3, "-c", script, timeout=90)
    assert job.returncode != 0
    assert job.stderr.count("tripped") == 1, job.stderr


def test_a_rank_that_leaves_quietly_is_noticed():
    job = mpirun(2, "-c", SCRIPT.format(rank=1, failure="raise SystemExit", program=PROGRAMS["between"]), timeout=90)
    assert job.returncode != 0
    assert "rank 1 exited" in job.stderr


def test_a_launcher_of_another_mpi_is_refused(tmp_path):
    job = command("solve", tmp_path, "--out", tmp_path / "run", OMPI_COMM_WORLD_SIZE="2")
    assert job.returncode == 2
    assert "launcher started 2 ranks" in job.stderr


def test_ranks_from_a_plain_script_with_a_warm_start_and_an_error():
    unary = np.random.default_rng(0).random((9, 11, 4))
    problem = rx.Problem.from_costs(rx.Lattice((9, 11)), unary, rx.Potts(0.4))
    first = rx.solve(problem, "trws", max_rounds=2, tol=None, ranks=2)
    result = rx.solve(problem, "trws", max_rounds=2, tol=None, ranks=3, init=first)
    assert result.ranks == 3
    assert_same_bits(result, rx.solve(problem, "trws", max_rounds=4, tol=None))
    with pytest.raises(rx.InputError, match="does not multiply"):
        rx.solve(problem, "trws", ranks=2, partition=(3, 1))
