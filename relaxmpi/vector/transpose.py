"""Turns the rows of as many nodes as a register has lanes into one register per label, and back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from relaxmpi.vector.code import Reg

Stage = list[tuple[int, int, list[int]]]  # for each new register: the two that it is picked from, and the picks


@cache
def _stages(labels: int, width: int, inverse: bool) -> list[Stage]:
    """Each factor 2 of the labels splits even entries from odd ones. An odd count needs only a rotation of each lane
    among the registers, made a bit at a time, and then a permutation inside each (Catanzaro et al. 2014).
    """
    node, label = np.divmod(np.arange(width * labels), labels)
    twos = (labels & -labels).bit_length() - 1
    places = [label % (1 << k) * (labels >> k) * width + node * (labels >> k) + (label >> k) for k in range(twos + 1)]
    odd = labels >> twos
    stream, within = np.divmod(places[-1], odd * width)
    register, lane = np.divmod(within, width)
    for bits in range(1, (odd - 1).bit_length()):
        places.append((stream * odd + (register * width + lane % odd % (1 << bits)) % odd) * width + lane)
    places += [label * width + node] * (odd > 1)
    return [_stage(*pair, width) for pair in itertools.pairwise(places[:: -1 if inverse else 1])]


def _stage(before: np.ndarray, after: np.ndarray, width: int) -> Stage:
    stage = []
    for registers, lanes in zip(*np.divmod(before[np.argsort(after)].reshape(-1, width), width), strict=True):
        first, second = int(registers.min()), int(registers.max())
        stage.append((first, second, (lanes + width * (registers != first)).tolist()))
    return stage


def transposed(registers: Sequence[Reg], *, inverse: bool = False) -> list[Reg]:
    """From the order in memory to a register per label; or the `inverse`."""
    code, moved = registers[0].code, list(registers)
    for stage in _stages(len(moved), moved[0].lanes, inverse):
        moved = [code.shuffle(moved[first], moved[second], picks) for first, second, picks in stage]
    return moved
