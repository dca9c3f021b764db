"""The engine: rounds beside the memory limit, NumPy and graph cuts; two ranks; memory."""

import time

import numpy as np

import relaxmpi as rx
from benchmarks.harness import (
    Row,
    adjacency,
    best_time,
    copy_time,
    grid_cut,
    group,
    random_inputs,
    round_time,
    shuffled_mesh,
    stereo_problems,
)
from relaxmpi.parallel.launch import call_on_ranks
from relaxmpi.parallel.world import World, world_of


def numpy_rhz(graph, state, table):
    """The least time of a round among three ways: a sparse product, slices, and slices on one plane per label."""
    links = adjacency(graph)
    inverse_degree = 1 / np.maximum(links.sum(axis=1), 1)
    mean = links.multiply(inverse_degree[:, None]).tocsr()
    flat, ones = state.reshape(-1, len(table)), np.ones(len(table), state.dtype)

    def finish(sums, p):
        grown = sums @ table.T
        grown += 1
        grown *= p
        grown *= (1 / (grown @ ones))[..., None]

    def add_neighbors(p):
        sums = np.zeros_like(p)
        sums[..., 1:, :] += p[..., :-1, :]
        sums[..., :-1, :] += p[..., 1:, :]
        sums[..., 1:] += p[..., :-1]
        sums[..., :-1] += p[..., 1:]
        sums *= inverse_degree.reshape(graph.shape)
        return sums

    def by_plane():
        grown = table @ add_neighbors(planes).reshape(len(table), -1)
        grown += 1
        grown *= planes.reshape(grown.shape)
        grown *= 1 / grown.sum(axis=0)

    ways = [lambda: finish(mean @ flat, flat)]
    if len(graph.shape) == 2 and not any(graph.periodic):
        planes = np.ascontiguousarray(np.moveaxis(state, -1, 0))
        ways += [by_plane, lambda: finish(np.moveaxis(add_neighbors(np.moveaxis(state, -1, 0)), 0, -1), state)]
    return min(best_time(way, 2) for way in ways)


@group
def rhz():
    """A round with a dense table, in float32: a whole solve of 100 rounds, divided by 100."""
    lattice, mesh = rx.Lattice((2048, 2048)), shuffled_mesh(1_000_000)
    for graph, labels in [*((lattice, m) for m in (8, 16, 3, 9, 21)), (mesh, 8), (mesh, 16)]:
        state, table = random_inputs(graph, labels)
        ours = round_time(rx.Problem.from_probabilities(graph, state, table), "rhz")
        work = f"`rhz` round, {'2048 x 2048' if graph is lattice else 'shuffled mesh of 10^6 nodes'}, {labels} labels"
        headline, copy = graph is lattice and labels in (8, 16), copy_time(state)
        if headline:
            yield Row(work, ours, "`np.copyto` of the state", copy, within=3)
        theirs = numpy_rhz(graph, state, table)
        yield Row(work, ours, "best of NumPy and SciPy", theirs, faster=5 if headline else 4, copy=copy)


@group
def trws():
    """A round in float32: a whole solve of 50 rounds, divided by 50."""
    lattice = rx.Lattice((2048, 2048))
    unary, table = random_inputs(lattice, 16)
    for name, pairwise in (
        ("Potts", rx.Potts(0.03)),
        ("truncated linear", rx.TruncatedLinear(0.01, 4)),
        ("dense", table / 20),
    ):
        ours = round_time(rx.Problem.from_costs(lattice, unary, pairwise), "trws", 50, 1)
        yield Row(
            f"`trws` round, 2048 x 2048, 16 labels, {name}",
            ours,
            "`np.copyto` of the unary",
            copy_time(unary),
            within=8,
        )


@group
def stereo():
    """Time until the energy is within 1% of where bkgco's expansion ends, which is checked after each of its moves."""
    for name, problem in stereo_problems().items():
        make = grid_cut(problem)
        goal, theirs = 1.01 * make().expansion(), 0.0
        cut, move = make(), 0
        while cut.compute_energy() > goal:
            theirs += best_time(lambda cut=cut, label=move % problem.num_labels: cut.alpha_expansion(label), 1)
            move += 1
        for how, rule in (("`trws(boost=0.15)`", rx.rules.trws(boost=0.15)), ("plain `trws`", rx.rules.trws)):
            rounds = next(step.rounds for step in rx.steps(problem, rule, tol=None) if step.energy <= goal)
            ours = round_time(problem, rule, rounds) * rounds
            work = f"within 1% of expansion, {name}: {how}, {rounds} rounds"
            yield Row(work, ours, "bkgco", theirs, faster=5 if rule.params["boost"] else None)


@group
def measuring():
    """The time that measurement adds to a solve of 100 rounds on 1000 x 1000, from that run's own clock."""
    lattice = rx.Lattice((1000, 1000))
    initial, table = random_inputs(lattice, 8)
    problems = {
        "rhz": rx.Problem.from_probabilities(lattice, initial, table),
        "trws": rx.Problem.from_costs(lattice, initial, rx.Potts(0.05)),
    }
    for rule, problem in problems.items():
        runs = []
        for _ in range(4):
            result = rx.solve(problem, rule, max_rounds=100, tol=None)
            seconds, measured = result.history["seconds"][1:], ~np.isnan(result.history["flips"][1:])
            added = result.measurements["time"]["measure"]["seconds"] + (seconds[measured] - np.median(seconds)).sum()
            runs.append((sum(phase["seconds"] for phase in result.measurements["time"].values()), added))
        whole, added = min(runs)
        yield Row(f"measurement in 100 `{rule}` rounds, 8 labels", added, "the whole run", whole, within=0.1)


def one_rank_and_two(rule):
    lattice, world = rx.Lattice((1000, 1000)), world_of()
    initial, table = random_inputs(lattice, 16)
    problem = rx.Problem.from_probabilities(lattice, initial, table)
    problem = problem if rule == "rhz" else rx.Problem.from_costs(lattice, initial, rx.Potts(0.03))
    half = problem.replace(graph=rx.Lattice((500, 1000)), unary=initial[:500])
    alone, both, apart, rounds = [], [], [], 300 if rule == "rhz" else 100
    for _ in range(3):
        both.append(round_time(problem, rule, rounds, 1))
        apart.append(world.reduce(round_time(half, rule, rounds, 1, comm=World()), max))
        if world.rank == 0:
            alone.append(round_time(problem, rule, rounds, 1, comm=World()))
        request = world.comm.Ibarrier()
        while not request.Test():  # a rank that spins would slow the one being timed
            time.sleep(0.05)
    return min(alone, default=None), min(both), min(apart)


@group
def ranks():
    """A whole solve on 2 ranks and on 1, per round, with the result gathered: 1000 x 1000, 16 labels."""
    for rule in ("rhz", "trws"):
        alone, both, apart = call_on_ranks(2, one_rank_and_two, rule)
        yield Row(f"`{rule}` round on 2 ranks, 10^6 nodes", both, "1 rank", alone, faster=1.7)
        yield Row(f"`{rule}` round on 2 ranks, 10^6 nodes", both, "two unconnected halves at once", apart, within=1.2)


def peak_megabytes(rule):
    unary = np.random.default_rng(0).random((2048, 2048, 16), np.float32)
    make = rx.Problem.from_probabilities if rule == "rhz" else rx.Problem.from_costs
    rx.solve(make(rx.Lattice((2048, 2048)), unary, rx.Potts(0.3)), rule, max_rounds=3)
    with open("/proc/self/status") as status:  # ru_maxrss would inherit the parent's peak
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return peak * 1024 / 1e6, 3 * unary.nbytes / 1e6


@group
def memory():
    """Peak resident memory of one process. Both rules need the node array and two more of its size."""
    for rule in ("rhz", "trws"):
        peak, needed = call_on_ranks(1, peak_megabytes, rule)
        work = f"peak memory, `{rule}`, 2048 x 2048, 16 labels"
        yield Row(work, peak, "1.3x its arrays + 300 MB", 1.3 * needed + 300, within=1, unit="MB")
