"""A run that is broken off and resumed gives the bits of an unbroken one."""

import errno
import os
import signal
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine import journal, shelf
from relaxmpi.engine.run import Run
from relaxmpi.parallel.world import World, world_of
from relaxmpi.solvers import auto
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.stages import plain_options

from support import assert_same_bits, random_graph

FIXED = {"max_rounds": 9, "tol": None}


class Killed(Exception):
    pass


def problem_on(graph=None):
    rng, graph = np.random.default_rng(1), graph or rx.Lattice((13, 11))
    return rx.Problem.from_costs(graph, rng.random((*graph.shape, 3), np.float32), rng.random((3, 3)))


@contextmanager
def ending_after(count, expected=True):
    """Ends the job after so many rounds, over all of its runs."""
    rounds, advance = iter(range(count)), Run.advance

    def counted(run):
        if next(rounds, None) is None:
            raise Killed
        advance(run)

    with pytest.MonkeyPatch.context() as patch, (pytest.raises if expected else suppress)(Killed):
        patch.setattr(Run, "advance", counted)
        yield


def broken(problem, rule, folder, after=7, **options):
    with ending_after(after):
        rx.solve(problem, rule, checkpoint=folder, **{"checkpoint_every": 3} | options)


def saved(folder):
    return sorted(path.name for path in (folder / "checkpoint").glob("run-*"))


def assert_unbroken(result, expected):
    assert_same_bits(result, expected)
    assert result.history.keys() == expected.history.keys()
    for name in expected.history.keys() - {"seconds", "bytes", "messages"}:
        np.testing.assert_array_equal(result.history[name], expected.history[name], name)


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("trws", FIXED),
        ("rhz", {"keep": "energy", "stop": ["labels:50", "change"], "max_rounds": 9}),
        ("gibbs", FIXED | {"seed": 5, "init": np.ones((13, 11), int), "truth": np.zeros((13, 11), int)}),
    ],
)
def test_resume_needs_only_the_folder_and_repeats_no_saved_round(tmp_path, rule, options):
    broken(problem_on(), rule, tmp_path, **options)
    assert saved(tmp_path) == ["run-0-round-3", "run-0-round-6"]
    rows = []
    result = rx.resume(tmp_path, progress=rows.append)
    assert [row["round"] for row in rows] == [7, 8, 9]
    assert_unbroken(result, rx.solve(problem_on(), rule, **options))
    assert not (tmp_path / "checkpoint").exists()
    assert_unbroken(rx.resume(tmp_path), result)


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize("graph", [rx.Lattice((9, 8), periodic=True), random_graph(60, 150)])
@pytest.mark.parametrize("rule", ["trws", "bp"])
def test_from_several_ranks_to_one_and_back(mpi_tmp_path, graph, rule):
    world, problem = world_of(), problem_on(graph)
    expected = rx.solve(problem, rule, comm=World(), **FIXED)
    broken(problem, rule, mpi_tmp_path / "several", **FIXED)
    with world.together():
        if world.rank == 0:
            assert_unbroken(rx.resume(mpi_tmp_path / "several", comm=World()), expected)
            broken(problem, rule, mpi_tmp_path / "one", comm=World(), **FIXED)
    assert_unbroken(rx.resume(mpi_tmp_path / "one"), expected)


@pytest.mark.mpi
def test_the_ranks_store_a_generated_problem_together(mpi_tmp_path, monkeypatch):
    problem = rx.generate("geometric", nodes=60, form="costs")
    monkeypatch.setattr(type(problem), "save", None)
    broken(problem, "trws", mpi_tmp_path, **FIXED)
    assert_unbroken(rx.resume(mpi_tmp_path), rx.solve(problem, "trws", comm=World(), **FIXED))


def two_stages(problem, options, world):
    first = carry_out(rx.rules.gibbs, problem, plain_options(options, max_rounds=4), world)
    return carry_out(rx.rules.trws, problem, replace(options, init=first.labels, **FIXED), world)


@pytest.mark.parametrize("after", [3, 9])
def test_a_plan_goes_on_inside_any_of_its_runs(tmp_path, monkeypatch, after):
    monkeypatch.setattr(journal, "_WORTH_KEEPING", 0)
    plan = Plan("two", two_stages)
    broken(problem_on(), plan, tmp_path, after)
    assert saved(tmp_path) == (["run-0-round-3"] if after == 3 else ["run-0-end", "run-1-round-3"])
    with pytest.raises(rx.InputError, match="rule could not be stored"):
        rx.resume(tmp_path)
    assert_unbroken(rx.resume(tmp_path, rule=plan), rx.solve(problem_on(), plan))


def frustrated(whole):
    rng, graph = np.random.default_rng(2), rx.Lattice((40, 30))
    unary, weights = rng.random((40, 30, 3), np.float32) * 9, rng.normal(0, 9, graph.num_edges)
    unary, weights = (np.round(part) if whole else part for part in (unary, weights))
    return rx.Problem.from_costs(graph, unary, 1 - np.eye(3), weights)


@pytest.mark.parametrize(("rule", "whole"), [("auto", False), ("auto", True), ("anneal", False)])
def test_built_in_plans_pause_in_every_stage(tmp_path, monkeypatch, rule, whole):
    monkeypatch.setattr(auto, "_SMALL", 0)
    monkeypatch.setattr(journal, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(journal.Journal, "_writing_time", lambda *_: 0)
    expected, seen = rx.solve(frustrated(whole), rule), set()
    broken(frustrated(whole), rule, tmp_path, after=20, checkpoint_every=19)
    while True:
        seen |= {name.split("-")[1] for name in saved(tmp_path)}
        with ending_after(39, expected=False):
            result = rx.resume(tmp_path)
            break
    assert len(seen) >= 2
    assert_unbroken(result, expected)
    assert result.details == expected.details


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize("graph", [rx.Lattice((13, 11)), random_graph(60, 150)])
def test_queues_and_faults_of_hardware_move_to_other_ranks(mpi_tmp_path, graph):
    world, problem = world_of(), problem_on(graph)
    effects = {"word_bits": 6, "delay": 1, "jitter": 2, "loss": 0.2, "activity": 0.7, "dead": [3, 9], "dead_from": 5}
    options = {"hardware": rx.Hardware(**effects), "seed": 3, **FIXED}
    expected = rx.solve(problem, "bp", comm=World(), **options)
    broken(problem, "bp", mpi_tmp_path / "several", **options)
    with world.together():
        if world.rank == 0:
            with pytest.raises(rx.InputError, match="hardware has changed"):
                rx.resume(mpi_tmp_path / "several", comm=World(), hardware=effects | {"loss": 0.1})
            assert_unbroken(rx.resume(mpi_tmp_path / "several", comm=World()), expected)
            broken(problem, "bp", mpi_tmp_path / "one", comm=World(), **options)
    assert_unbroken(result := rx.resume(mpi_tmp_path / "one"), expected)
    assert result.measurements["hardware"] == expected.measurements["hardware"]


@pytest.mark.parametrize("name", ["messages.npy", "labels.npy", "costs.npy", "checkpoint.json"])
@pytest.mark.parametrize("damage", ["a flipped bit", "cut short", "gone"])
def test_damage_is_detected_and_the_checkpoint_before_is_used(tmp_path, capsys, name, damage):
    broken(problem_on(), "trws", tmp_path, **FIXED)
    path = tmp_path / "checkpoint" / "run-0-round-6" / name
    content = path.read_bytes()
    path.unlink()
    if damage != "gone":
        path.write_bytes(content[:-20] + (bytes([content[-20] ^ 1]) + content[-19:]) * (damage == "a flipped bit"))
    assert_unbroken(rx.resume(tmp_path), rx.solve(problem_on(), "trws", **FIXED))
    assert name in capsys.readouterr().err


def test_what_cannot_be_resumed_is_refused_and_kept(tmp_path):
    problem = problem_on()
    broken(problem, "trws", tmp_path, after=4, **FIXED)
    with pytest.raises(rx.InputError, match="problem has changed"):
        rx.resume(tmp_path, problem.replace(unary=problem.unary[::-1]))
    with pytest.raises(rx.InputError, match="seed or stopping test has changed"):
        rx.resume(tmp_path, seed=1)
    with pytest.raises(rx.InputError, match="unfinished run"):
        rx.solve(problem, checkpoint=tmp_path)
    (tmp_path / "checkpoint" / "run-0-round-3" / "state.npy").write_text("")
    with pytest.raises(rx.InputError, match=r"damaged: .*state\.npy"):
        rx.resume(tmp_path)
    assert saved(tmp_path) == ["run-0-round-3"]
    with pytest.raises(rx.InputError, match="no run to resume"):
        rx.resume(tmp_path / "elsewhere")


def test_a_full_disk_spoils_nothing_and_the_run_goes_on(tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_disk(row):
        if row["round"] == 4:
            monkeypatch.setattr(os, "fsync", full)

    broken(problem_on(), "trws", tmp_path, progress=fill_disk, **FIXED)
    monkeypatch.undo()
    assert "no checkpoint of round 6" in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "checkpoint").iterdir()} == {"problem", "request.json", "run-0-round-3"}
    assert_unbroken(rx.resume(tmp_path), rx.solve(problem_on(), "trws", **FIXED))


@pytest.mark.parametrize("cause", ["signal", "interval", None])
def test_when_checkpoints_are_written_by_default(tmp_path, monkeypatch, cause):
    def ask(row):
        if cause == "signal" and row["round"] == 1:
            signal.raise_signal(signal.SIGUSR1)

    if cause == "interval":
        monkeypatch.setattr(journal, "INTERVAL", 0)
    broken(problem_on(), "trws", tmp_path, checkpoint_every=None, progress=ask, **FIXED)
    assert bool(saved(tmp_path)) == bool(cause)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


def test_even_the_shortest_wall_time_makes_progress(tmp_path):
    with pytest.raises(rx.Paused):
        rx.solve(problem_on(), "trws", checkpoint=tmp_path, wall_time=0, **FIXED)
    with pytest.raises(rx.Paused) as paused:
        rx.resume(tmp_path, wall_time=0)
    assert (paused.value.code, saved(tmp_path)) == (75, ["run-0-round-2", "run-0-round-4"])
    assert_unbroken(rx.resume(tmp_path), rx.solve(problem_on(), "trws", **FIXED))


def test_a_folder_serves_one_job_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "_PATIENCE", 0)

    def intrude(row):
        with pytest.raises(rx.InputError, match="still running"):
            rx.resume(tmp_path, problem_on())

    result = rx.solve(problem_on(), "trws", checkpoint=tmp_path, progress=intrude, **FIXED)
    assert_unbroken(rx.load_result(tmp_path), result)


def test_a_run_folder_knows_its_problem_again(tmp_path):
    rx.solve(problem_on(), "trws", max_rounds=4, tol=None).save(tmp_path)
    result = rx.solve(problem_on(), "trws", max_rounds=5, tol=None, init=rx.load_result(tmp_path))
    assert_same_bits(result, expected := rx.solve(problem_on(), "trws", **FIXED))
    np.testing.assert_array_equal(result.history["energy"], expected.history["energy"])


@pytest.mark.mpi
def test_a_gathered_result_is_saved_with_its_messages(mpi_tmp_path):
    rx.solve(problem_on(), "trws", **FIXED).save(mpi_tmp_path)
    world_of().barrier()
    expected = rx.solve(problem_on(), "trws", comm=World(), **FIXED)
    np.testing.assert_array_equal(rx.load_result(mpi_tmp_path).messages, expected.messages)


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize("rule", ["trws", "bp"])
@pytest.mark.parametrize(
    "graph", [rx.Lattice((13, 11)), rx.Lattice((2, 1)), rx.Lattice((9, 8), periodic=True), rx.Lattice((4, 3, 5))]
)
def test_a_lattice_saves_the_messages_of_the_same_graph_as_lists(mpi_tmp_path, graph, rule):
    problem, lists = problem_on(graph), np.arange(graph.num_nodes) % world_of().size
    rx.solve(problem, rule, gather=False, **FIXED).save(mpi_tmp_path)
    expected = rx.solve(problem, rule, partition=lists, **FIXED).messages
    if expected is not None:
        np.testing.assert_array_equal(np.load(mpi_tmp_path / "messages.npy"), expected)


def test_a_truth_that_leaves_nodes_out_is_stored(tmp_path):
    options = FIXED | {"truth": {0: 1, 5: 2}}
    broken(problem_on(), "trws", tmp_path, **options)
    assert_unbroken(rx.resume(tmp_path), rx.solve(problem_on(), "trws", **options))


def test_steps_refuses_a_checkpoint_that_it_would_not_write(tmp_path):
    with pytest.raises(rx.InputError, match="no checkpoints"):
        rx.steps(problem_on(), "trws", checkpoint=tmp_path)
