"""Marr and Poggio's cooperative stereo (1976) on random dots, as a user's rule. A pixel has a cell per disparity."""

import numpy as np

import relaxmpi as rx

DISPARITIES = np.arange(-3, 4)
NEAR = [(0, 1), (0, 2), (1, -1), (1, 0), (1, 1), (2, 0)]  # these and their opposites excite cells of equal disparity
GRID = rx.Lattice((64, 64), neighbors=[*NEAR, (0, 3), (0, 4), (0, 5), (0, 6)], periodic=True)


@rx.rule(start=lambda node: node.unary, observe=lambda node: rx.ops.argmax(node.state))
def cooperate(node, threshold=4.0, inhibition=2.0):
    excited = node.edges.sum(lambda edge: rx.ops.where(edge.direction < len(NEAR), edge.state, 0.0))
    rivals = node.support() + rx.ops.total(node.state) - node.state
    return rx.ops.where(excited - inhibition * rivals + node.unary >= threshold, 1.0, 0.0)


def stereogram(seed):
    """The problem and the true labels: a square floats above a larger one."""
    truth = np.zeros(GRID.shape, int)
    truth[12:52, 12:52], truth[22:42, 22:42] = 1, 2
    y, x = np.indices(GRID.shape)
    right = np.random.default_rng(seed).random(GRID.shape) < 0.5
    left = right[y, (x + truth) % 64]
    matches = np.stack([left & np.roll(right, -d, axis=1) for d in DISPARITIES], axis=-1)
    # Cells are rivals if they claim the same dot of the right image.
    rivalry = [(dy == 0) * (DISPARITIES[:, None] == DISPARITIES + dx) for dy, dx in GRID.directions]
    return rx.Problem.from_costs(GRID, matches.astype(np.float32), rivalry), truth + 3


def share_right(seed, rounds, rule=cooperate):
    """Of pixels whose only active cell is the true one."""
    problem, truth = stereogram(seed)
    cells = rx.solve(problem, rule, max_rounds=rounds, tol=None).state
    return (cells == np.eye(len(DISPARITIES))[truth]).all(axis=-1).mean()


if __name__ == "__main__":
    for rounds in (0, 1, 3, 5, 14, 30):
        print(f"round {rounds}: {np.mean([share_right(seed, rounds) for seed in range(5)]):.3f}")
