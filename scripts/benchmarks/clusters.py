"""What checkpoints cost, and dealing out a graph that no rank holds whole."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import Row, best_time, group, shuffled_mesh
from benchmarks.shapes import process_time
from relaxmpi.engine.checkpoint import write_checkpoint
from relaxmpi.engine.options import Options
from relaxmpi.engine.start import start_run
from relaxmpi.parallel.world import World


def _random_costs(graph, labels):
    unary = np.random.default_rng(0).random((*graph.shape, labels), np.float32)
    return rx.Problem.from_costs(graph, unary, rx.Potts(0.3))


def _command_time(saved, *flags):
    line = ["-m", "relaxmpi", "solve", saved, "--out", saved.with_name("run"), "--rule", "trws", "--tol", "none"]
    return process_time(*line, "--force", *flags, repeats=3)


@group
def checkpoints():
    """trws on 2048 x 2048 nodes with 4 labels. A checkpoint is checksummed and flushed, and the peer only flushed."""
    problem = _random_costs(rx.Lattice((2048, 2048)), 4)
    run = start_run(problem, rx.rules.trws, Options(), World())
    run.advance()
    with tempfile.TemporaryDirectory() as scratch:

        def save_plainly():
            for name in run.machine.spaces:
                with open(Path(scratch, f"{name}.npy"), "wb") as file:
                    np.save(file, run.machine.arguments[name])
                    os.fsync(file)

        ours = best_time(lambda: write_checkpoint(run, Path(scratch, "checkpoint"), {}))
        yield Row("one checkpoint", ours, "np.save and fsync", best_time(save_plainly), within=2)
        run.close()
        problem.save(saved := Path(scratch, "problem"))
        times = [_command_time(saved, "--max-rounds", "64", "--checkpoint-every", every) for every in ("32", "0")]
    yield Row("command, 64 rounds, one checkpoint", times[0], "with none", times[1], within=1.25)


@group
def large_graph():
    """A shuffled mesh of 2 million nodes, from its file to a round on 2 ranks, beside METIS's partition alone."""
    import pymetis

    from benchmarks.peers.partition import metis_lists

    problem, flags = _random_costs(shuffled_mesh(2_000_000), 4), ("--max-rounds", "1", "-n", "2")
    with tempfile.TemporaryDirectory() as scratch:
        _random_costs(shuffled_mesh(100), 4).save(saved := Path(scratch, "problem"))
        start = _command_time(saved, *flags)
        problem.save(saved)
        ours = _command_time(saved, *flags)
        setup = json.loads(Path(scratch, "run", "summary.json").read_text())["measurements"]["time"]["setup"]["seconds"]
        script = process_time("-m", "benchmarks.peers.partition", saved, scratch, repeats=2)
    yield Row("command: partition, lay out, one `trws` round", ours, "a script that only partitions", script, faster=2)
    yield Row("that command on 100 nodes", start, "that script", script)
    lists = metis_lists(edges := problem.graph.edges())
    listing, alone = best_time(lambda: metis_lists(edges), 2), best_time(lambda: pymetis.part_graph(2, lists), 2)
    yield Row("its reading, partition and layout", setup, "SciPy's lists, then pymetis", listing + alone, faster=2)
    yield Row("the same", setup, "`pymetis.part_graph` on ready lists", alone)
