"""Starts the tests marked `mpi` on several ranks. Plain pytest skips those."""

import pytest

from support import mpirun


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_on_ranks(ranks):
    run_marked(ranks, "tests")


def test_same_bits_on_seven_ranks():
    run_marked(7, "tests/parallel/test_same_bits.py")


def run_marked(ranks, path):
    # -x ends the failing rank, and -m mpi4py then aborts the others.
    pytest_line = ["-m", "pytest", "-x", "-q", "--only-mpi", "-m", "mpi", "-p", "no:cacheprovider", path]
    job = mpirun(ranks, "-m", "mpi4py", *pytest_line, timeout=500)
    assert job.returncode == 0, job.stdout[-6000:] + job.stderr[-2000:]
    assert " passed" in job.stdout
