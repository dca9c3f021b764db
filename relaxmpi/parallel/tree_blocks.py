"""A comb or a staircase on a block of a lattice. Each parent is one step nearer the root, so masks describe it."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.blocks import BlockLayout, BlockWiring, Box
from relaxmpi.parallel.layout import Cut, Phase
from relaxmpi.parallel.spanning import parent_steps, tree_root
from relaxmpi.parallel.tiles import even_cuts, interval_of

_BANDS_PER_RANK, _NARROWEST_BAND = 8, 64  # the next rank starts once the first band is done


class TreeBlock(BlockLayout):
    """Rows are those of `home`. The lattice is cut into cells, which go as a wavefront from the root's."""

    wiring: BlockWiring

    def __init__(self, home: BlockLayout, name: str, rank: int) -> None:
        self.name, self.root = name, tree_root(home.shape, name)
        super().__init__(home.tiling, home.cuts, "sweep", rank)

    def _cells(self) -> list[Ids]:
        """The axis with fewer ranks along it is cut into bands."""
        cells, ranks = list(self.cuts), [len(cuts) - 1 for cuts in self.cuts]
        if max(ranks) > 1:
            axis = int(np.argmin(ranks))
            bands = max(1, min(_BANDS_PER_RANK * max(ranks), self.shape[axis] // _NARROWEST_BAND))
            cells[axis] = np.union1d(cells[axis], even_cuts(self.shape[axis], bands))
        return [np.union1d(cuts, [root]) for cuts, root in zip(cells, self.root, strict=True)]

    def _phase(self, position: Any) -> Ids:
        by_axis = zip(self._cells(), position, self.root, strict=True)
        return np.asarray(sum(abs(interval_of(cuts, axis) - cuts.searchsorted(root)) for cuts, axis, root in by_axis))

    def _sweep_phases(self, inside: Box) -> list[Phase]:
        rows, columns = self._cells()
        corners = [np.meshgrid(rows[part], columns[part], indexing="ij") for part in (slice(-1), slice(1, None))]
        cells = np.array(corners).reshape(2, 2, -1).transpose(2, 0, 1)
        phases, own = self._phase(cells[:, 0].T), ((cells[:, 0] >= self.box[0]) & (cells[:, 1] <= self.box[1])).all(1)
        return [Phase(n, self._visits(cells[own & (phases == n)]), self._visits([])) for n in range(phases.max() + 1)]

    def _wire(self) -> None:
        super()._wire()
        (top, left), (bottom, right) = self.box.tolist()
        row, column = np.ogrid[top - 1 : bottom + 1, left - 1 : right + 1]
        down, along = parent_steps(self.name, self.shape, row, column)
        exists = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        masks, ports = np.zeros(self.extent, np.uint8), len(self.steps)
        for port, (dy, dx) in enumerate(self.steps.tolist()):
            there = np.s_[1 + dy : bottom - top + 1 + dy, 1 + dx : right - left + 1 + dx]
            masks |= ((down == dy) & (along == dx))[1:-1, 1:-1] * np.uint8(1 << port)
            masks |= ((down == -dy) & (along == -dx) & exists)[there] * np.uint8(1 << ports + port)
        self.largest_degree = int(np.bitwise_count(masks).max(initial=0))
        self.arguments |= {"masks": masks, "row_masks": np.arange(len(masks)) * masks.shape[1]}
        self.arguments |= {"root.row": self.root[0] - top, "root.column": self.root[1] - left}

        cut = self._cut
        cut_port = 2 * (cut.slot // max(self.local_nodes, 1)) + 1 - cut.side
        y, x = np.divmod(cut.node, max(self.padded[1], 1)) - self.margins[0, :, None]
        on_tree = masks[y, x] >> cut_port & (1 | 1 << ports) > 0
        self._cut = Cut(*(getattr(cut, field.name)[on_tree] for field in fields(Cut)))
        self.cut_ports = int(on_tree.sum())
