"""First guesses at a match: from a pair of like junctions, walk both drawings in step."""

from __future__ import annotations

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing
from relaxmpi.apps.polyhedra.keys import LOOSE_END, end_codes
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

_TAIL, _NEXT, _DEGREE, _CODE = range(4)
_MOST_GUESSES = 3  # per walk, at junctions where one drawing lacks a line


def _darts(drawing: Drawing) -> Ids:
    return np.column_stack([drawing.tails, drawing.following, drawing.degrees[drawing.tails], end_codes(drawing)])


@native
def _walk(ours: Ids, theirs: Ids, guesses: int, steps: Ids, seen: Ids, mark: int) -> int:
    """Breadth first from the pair of darts in steps[0]. Gives the steps taken, plus 2^16 for each guess needed.

    `seen` has rows for our vertices, theirs, our edges and theirs.
    """
    count, guessed, position = 1, 0, -1
    seen[2, steps[0, 0] >> 1] = seen[3, steps[0, 1] >> 1] = mark
    while position < count:
        flip = int(position >= 0)  # the first edge is followed to both its ends
        a, b = steps[max(position, 0), 0] ^ flip, steps[max(position, 0), 1] ^ flip
        position += 1
        if seen[0, ours[a, _TAIL]] == mark or seen[1, theirs[b, _TAIL]] == mark:
            continue
        others, spare = min(ours[a, _DEGREE], theirs[b, _DEGREE]) - 1, ours[a, _DEGREE] - theirs[b, _DEGREE]
        if others == 0:
            continue
        seen[0, ours[a, _TAIL]] = seen[1, theirs[b, _TAIL]] = mark
        if spare:
            for _ in range(abs(spare) * (guesses >> guessed & 1)):
                a, b = (ours[a, _NEXT], b) if spare > 0 else (a, theirs[b, _NEXT])
            guessed += 1
        for _ in range(others):
            a, b = ours[a, _NEXT], theirs[b, _NEXT]
            if seen[2, a >> 1] != mark and seen[3, b >> 1] != mark:
                seen[2, a >> 1] = seen[3, b >> 1] = mark
                steps[count, 0], steps[count, 1] = a, b
                count += 1
    return count + (guessed << 16)


@native
def _best_walks(ours: Ids, theirs: Ids, steps: Ids, seen: Ids, best: Ids, merits: Ids, tokens: Ids) -> None:
    mark = 0
    for a in range(len(ours)):
        for b in range(len(theirs)):
            guesses, tries = 0, int(ours[a, _CODE] == theirs[b, _CODE] != LOOSE_END)
            while guesses < tries:
                mark += 1
                steps[0, 0], steps[0, 1] = a, b
                walked = _walk(ours, theirs, guesses, steps, seen, mark)
                guesses, tries = guesses + 1, max(tries, 1 << min(walked >> 16, _MOST_GUESSES))
                merit = token = 0  # the token is a hash of the pairs in any order, so that no walk is kept twice
                for step in range(walked & 0xFFFF):
                    for flip in range(2):
                        one, other = steps[step, 0] ^ flip, steps[step, 1] ^ flip
                        loose = max(ours[one, _CODE], theirs[other, _CODE]) == LOOSE_END
                        merit += 3 if ours[one, _CODE] == theirs[other, _CODE] else 2 if loose else -1
                        token += (one * 7919 + other * 104729 + 1) ** 2 % 1000003
                worst, is_new = 0, True
                for slot in range(len(merits)):
                    worst = slot if merits[slot] < merits[worst] else worst
                    is_new &= tokens[slot] != token
                if is_new and merit > merits[worst]:
                    merits[worst], tokens[worst] = merit, token
                    for step in range(len(steps)):
                        for side in range(2):
                            best[worst, step, side] = steps[step, side] if step < walked & 0xFFFF else -1


def walks(ours: Drawing, theirs: Drawing, most: int) -> Ids:
    """The walks along which most junctions agree: (walks, steps, 2) pairs of darts, padded with -1."""
    steps = np.empty((min(len(ours.edges), len(theirs.edges)), 2), np.int64)
    seen = np.zeros((4, 2 * max(len(ours.edges), len(theirs.edges))), np.int64)
    best, merits = np.empty((most, *steps.shape), np.int64), np.zeros(most, np.int64)
    _best_walks(_darts(ours), _darts(theirs), steps, seen, best, merits, merits.copy())
    return best[np.argsort(-merits, kind="stable")[: np.count_nonzero(merits)]]
