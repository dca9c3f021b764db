"""Weak efficiency at 4,096 ranks, by counting the critical path of real layouts. It is a model, not a measurement."""

import math

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.partition import block_cuts
from relaxmpi.parallel.tiles import Tiling

RANKS, LATENCY, BANDWIDTH = 4096, 2e-6, 10e9
SECONDS_PER_VISIT, ROW_BYTES = 5e-9, 32  # 8 labels, faster than any kernel measured


def modelled_efficiency(lattice, schedule):
    """Every phase takes as long as its busiest rank, and then as its exchange, with no overlap."""
    tiling = Tiling(lattice)
    cuts = block_cuts(tiling, "blocks", RANKS, schedule == "sweep")
    grid = [len(axis) - 1 for axis in cuts]
    # The largest block with neighbours all round; blocks of equal size have equal phases.
    place = [1 + int(np.diff(axis)[1:-1].argmax()) for axis in cuts]
    layout, seconds = BlockLayout(tiling, cuts, schedule, int(np.ravel_multi_index(place, grid))), 0.0
    assert all(np.diff(axis).max() == extent for axis, extent in zip(cuts, layout.extent, strict=True))
    sends = layout.transfers("edge" if schedule == "sweep" else "node")[0]
    for phase in layout.phases:
        boxes = np.concatenate([phase.boundary, phase.interior])
        visits = (boxes[:, 3:] - boxes[:, :3]).prod(axis=1).sum() / layout.arguments["colors"]
        peers, rows = sends.ordered(sends.sender == phase.number)
        seconds += visits * SECONDS_PER_VISIT + len(set(peers)) * LATENCY + len(rows) * ROW_BYTES / BANDWIDTH
    reduction = 2 * math.log2(RANKS) * LATENCY
    return lattice.num_nodes / RANKS * SECONDS_PER_VISIT / (seconds + reduction)


@pytest.mark.parametrize("schedule", ["lockstep", "colored", "sweep"])
@pytest.mark.parametrize(("shape", "neighbors"), [((64000, 64000), 4), ((65536, 65536), 8), ((1600, 1600, 1600), 6)])
def test_every_schedule_keeps_ninety_percent(shape, neighbors, schedule):
    assert 0.9 <= modelled_efficiency(rx.Lattice(shape, neighbors), schedule) <= 1
