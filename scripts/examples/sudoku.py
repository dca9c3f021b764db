"""Solve sudoku puzzles: python sudoku.py [FILE], with 81 characters a line and 0 or . for a blank."""

import itertools
import sys
from pathlib import Path

import numpy as np

import relaxmpi as rx

CELLS = [(row, column, (row // 3, column // 3)) for row in range(9) for column in range(9)]
PEERS = rx.Graph(
    [(u, v) for u, v in itertools.combinations(range(81), 2) if any(map(lambda a, b: a == b, CELLS[u], CELLS[v]))]
)
PUZZLE = "1....7.9..3..2...8..96..5....53..9...1..8...26....4...3......1..4......7..7...3.."


def sudoku(puzzle):
    given = np.array([int(digit) for digit in puzzle.replace(".", "0")])[:, None]
    return rx.Problem.from_constraints(PEERS, (given == 0) | (given == np.arange(1, 10)), rx.Potts(-1))


if __name__ == "__main__":
    for puzzle in Path(sys.argv[1]).read_text(encoding="utf-8-sig").split() if sys.argv[1:] else [PUZZLE]:
        result = rx.solve(sudoku(puzzle))
        print("".join(map(str, result.labels + 1)) if result.verdict == "yes" else result.verdict)
