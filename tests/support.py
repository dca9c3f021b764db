"""Seeded graphs and tables, public data, and ways to start ranks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.launch import launcher

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"


def data(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public data file {name} is not in ../shared/data")
    return DATA / name


def random_graph(nodes, edges, seed=0):
    """With both directions, a repeated edge and an isolated node."""
    pairs = np.random.default_rng(seed).integers(0, nodes - 1, (edges, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return rx.Graph(np.concatenate([pairs, pairs[:1]]), nodes)


def mesh(nodes, seed=0):
    from scipy.spatial import Delaunay

    triangles = Delaunay(np.random.default_rng(seed).random((nodes, 2))).simplices
    pairs = np.sort(triangles[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2), axis=1)
    return rx.Graph(np.unique(pairs, axis=0), nodes)


def tables_by_edge(graph, table, labels):
    """Any way of giving pair tables, spelled out as (E, m, m)."""
    if hasattr(table, "cap"):
        distance = np.abs(np.arange(labels)[:, None] - np.arange(labels))
        table = table.weight * np.minimum(distance**table.power, table.cap)
    if isinstance(table, list):
        return np.repeat(table, np.diff(graph.edge_starts), axis=0)
    return np.broadcast_to(table, (graph.num_edges, labels, labels))


def assert_same_bits(result, expected):
    """On a rank other than 0 there is no state to compare."""
    for name in ("rounds", "stop_reason", "energy", "lower_bound", "verdict"):
        assert getattr(result, name) == getattr(expected, name), name
    np.testing.assert_array_equal(result.labels, expected.labels)
    if result.rank == 0:
        assert result.state.tobytes() == expected.state.tobytes()


def mpirun(ranks, *arguments, timeout=240, **environment):
    """Run Python on several ranks. It cannot hang: the launcher ends its ranks when it is terminated."""
    try:
        command, inherited = launcher(ranks)
    except rx.InputError as error:
        pytest.skip(str(error))
    inherited |= {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", **environment}
    command += [sys.executable, *map(os.fspath, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=inherited, cwd=ROOT, text=True, **pipes) as job:
        try:
            out, err = job.communicate(timeout=timeout)
        finally:
            job.terminate()
    return subprocess.CompletedProcess(command, job.returncode, out, err)


def command(*arguments, **environment):
    line = [sys.executable, "-m", "relaxmpi", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=240, env=os.environ | environment)
