"""The commands for clusters, as a user types them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel import hosts
from relaxmpi.parallel.failure import THREAD_VARIABLES
from relaxmpi.solvers.footprint import show_bytes

from support import command

FIXED = ["--rule", "trws", "--tol", "none"]


@pytest.fixture
def stored(tmp_path):
    rng = np.random.default_rng(1)
    problem = rx.Problem.from_costs(rx.Lattice((13, 11)), rng.random((13, 11, 3), np.float32), rng.random((3, 3)))
    problem.save(tmp_path / "problem")
    return tmp_path / "problem"


def test_a_paused_command_goes_on_from_any_directory_on_other_ranks(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = ["solve", "problem", "--out", "run", *FIXED, "--max-rounds", 9, "--state"]
    assert command(*line, "-n", 2, "--wall-time", 0).returncode == 75
    assert "unfinished run" in command(*line).stderr
    assert command(*line, "--resume", "--wall-time", 0).returncode == 75
    monkeypatch.chdir(stored)
    done = command("resume", "../run", "-n", 3, "--json")
    assert "going on from round 4" in done.stderr
    expected = rx.solve(rx.load(stored), "trws", tol=None, max_rounds=9)
    assert [json.loads(done.stdout)[name] for name in ("ranks", "energy")] == [3, expected.energy]
    np.testing.assert_array_equal(np.load(tmp_path / "run" / "messages.npy"), expected.messages)


def test_sigusr1_reaches_the_ranks_and_a_kill_takes_them_along(stored, tmp_path):
    line = [sys.executable, "-m", "relaxmpi", "solve", stored, "--out", tmp_path / "run", "-n", "2", *FIXED]
    with subprocess.Popen([*line, "--max-rounds", str(10**9)], stderr=subprocess.PIPE, text=True) as job:
        try:
            assert job.stderr.readline().startswith("round")
            job.send_signal(signal.SIGUSR1)
            assert any("wrote a checkpoint" in text for text in job.stderr)
        finally:
            job.kill()
        job.stderr.read()  # ends only when the ranks have gone too
    assert command("resume", tmp_path / "run", "--wall-time", 0).returncode == 75


def test_dry_run_predicts_for_ranks_that_it_does_not_start(stored, tmp_path):
    done = command("solve", stored, "--out", tmp_path / "run", *FIXED, "-n", 2, "--dry-run", "--json", PATH="")
    found = json.loads(done.stdout)
    assert not (tmp_path / "run").exists()
    result = rx.solve(rx.load(stored), "trws")
    assert found["predicted_bytes_per_checkpoint"] == sum(
        a.nbytes for a in (result.labels, result.state, result.messages)
    )
    assert found["predicted_bytes_per_host"] >= 2 * found["predicted_bytes_per_rank"] > 0
    assert found["predicted_seconds_per_round"] > 0


def test_what_cannot_fit_is_refused_before_anything_is_read(tmp_path, monkeypatch):
    def costs(block):
        assert all(axis.stop == 0 for axis in block)
        return np.zeros((0, 0, 4), np.float32)

    huge = rx.Problem.from_costs(rx.Lattice((10**6, 10**6)), costs, rx.Potts(1))
    for options in ({}, {"rule": "rhz"}, {"ranks": 2}):
        with pytest.raises(rx.InputError, match=r"cannot fit.*per rank [\d.]+ TB.*per host.*disk 1 TB"):
            rx.solve(huge, **options)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(rx.InputError, match=r"labels need 4\.1 kB, but its disk has 100 B free"):
        rx.solve(rx.generate((64, 64)), checkpoint=tmp_path / "run")


def test_doctor_measures_a_link_and_caps_library_threads():
    found = json.loads(command("doctor", "--json", OMP_NUM_THREADS="4096", OPENBLAS_NUM_THREADS="4096").stdout)
    assert [rank["rank"] for rank in found["ranks"]] == [0, 1]
    assert sum(rank["library_threads"] for rank in found["ranks"]) <= max(2, hosts.usable_cores())
    assert found["link"]["latency"] > 0 < found["link"]["bandwidth"]
    assert found["mpi"]["name"]


def test_doctor_without_mpi():
    done = command("doctor", MPI4PY_LIBMPI="missing")
    assert done.returncode == 0
    assert "no MPI library loads" in done.stdout


def test_a_users_thread_count_stands_up_to_the_ranks_share(monkeypatch):
    from threadpoolctl import threadpool_limits

    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": "3", "MKL_NUM_THREADS": "64"})
    with threadpool_limits():
        hosts.limit_threads(4)
    assert os.environ == dict.fromkeys(THREAD_VARIABLES, "1") | {"OMP_NUM_THREADS": "3", "MKL_NUM_THREADS": "4"}


def test_a_memory_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("RELAXMPI_MEMORY_GB", "16G")
    with pytest.raises(rx.InputError, match="number of gigabytes, not '16G'"):
        hosts.host_memory.__wrapped__()


def test_sizes_are_rounded_before_their_unit_is_chosen():
    assert [show_bytes(count) for count in (0, 999_400, 999_900)] == ["0 B", "999 kB", "1 MB"]
