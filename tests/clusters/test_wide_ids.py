"""Global ids past 32 bits, on one rank's small part of a graph that is never made."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.lists import ListLayout, Share
from relaxmpi.parallel.tiles import Tiling

from support import random_graph


@pytest.mark.parametrize("offset", [2**30 - 50, 2**31 - 50, 2**32 - 50, 2**45])
@pytest.mark.parametrize("space", ["node", "edge", "port"])
def test_lists_exchange_the_same_rows_whatever_the_ids_start_at(offset, space):
    edges, nodes = random_graph(100, 300).edges(), np.arange(100)
    edges = edges[(edges % 3 == 0).any(axis=1)]

    def layout(first):
        per_node = nodes + first, nodes % 3, nodes // 50, nodes
        share = Share((first + 100,), [0, first + len(edges)], 2, *per_node, first + np.arange(len(edges)), edges, ())
        return ListLayout(share, "sweep", 0)

    low, high = layout(0), layout(offset)
    for sending in (False, True):
        peers, rows = high.plan(space, 0, False, sending)
        assert len(rows)
        np.testing.assert_array_equal([peers, rows], low.plan(space, 0, False, sending))
    if space != "node":
        ids = [each.piece(space, np.zeros((each.size(space), 2))).block for each in (low, high)]
        np.testing.assert_array_equal(ids[1], ids[0] + offset * (2 if space == "port" else 1))


def test_the_last_block_of_a_huge_lattice_knows_its_edges():
    side = 2**20
    lattice, cuts = rx.Lattice((side, side)), np.array([0, side - 4, side])
    layout = BlockLayout(Tiling(lattice), [cuts, cuts], "lockstep", 3)
    corner = np.arange(side - 4, side)
    across, down = corner[:, None] * (side - 1) + corner[:3], side * (side - 1) + corner[:3, None] * side + corner
    piece = layout.piece("edge", np.zeros((layout.local_edges, 2)))
    np.testing.assert_array_equal(piece.block, [*across.flat, *down.flat])
    assert set(layout.transfers("edge")[0].key // 2) >= set(corner * (side - 1) + side - 5)
