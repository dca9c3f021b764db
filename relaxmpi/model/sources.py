"""Rows by node or by edge, read a block at a time: from an array, a memory map or a function."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError

Block = tuple[slice, ...] | NDArray[np.int64]  # a box with explicit limits, or flat ids
_SLAB = 1 << 22  # elements that a pass over a large array takes at a time


def whole(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(0, size) for size in shape)


def block_shape(block: Block) -> tuple[int, ...]:
    return tuple(axis.stop - axis.start for axis in block) if isinstance(block, tuple) else block.shape


def block_ids(block: Block, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """The flat ids of a block, in its shape."""
    if not isinstance(block, tuple):
        return block
    axes = np.ix_(*(np.arange(axis.start, axis.stop) for axis in block))
    return np.asarray(sum(axis * math.prod(shape[position + 1 :]) for position, axis in enumerate(axes)))


class Source:
    """An array of shape `(*shape, *row)` that exists only where it is read.

    `function` takes a tuple of slices or, if `by_id`, an array of flat ids. `token` identifies the content.
    """

    array: NDArray[Any] | None = None

    def __init__(
        self,
        function: Callable[[Any], Any],
        shape: tuple[int, ...],
        row: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        by_id: bool = False,
        token: str | None = None,
    ) -> None:
        self.function, self.shape, self.row, self.dtype = function, shape, row, dtype
        self.by_id, self.token = by_id, token

    def read(self, block: Block) -> NDArray[Any]:
        """The rows of a block. The caller must not change them."""
        if self.by_id:
            block, wanted = block_ids(block, self.shape).reshape(-1), block_shape(block)
            return self._checked(block).reshape(*wanted, *self.row)
        if isinstance(block, tuple):
            return self._checked(block)
        if not block.size:
            return np.zeros((*block.shape, *self.row), self.dtype)
        places = np.unravel_index(block, self.shape)
        around = self._checked(tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in places))
        return np.asarray(around[tuple(axis - axis.min() for axis in places)])

    def read_into(self, rows: NDArray[Any], box: tuple[slice, ...]) -> None:
        """Copy a box a slab at a time, so that neither the pages of a file nor a function's arrays pile up."""
        first, step = box[0].start, self._slab_length()
        for start in range(0, len(rows), step):
            slab = slice(first + start, first + min(start + step, len(rows))), *box[1:]
            rows[start : start + step] = self.read(slab) if self.array is None else self.array[slab]
            self.release()

    def _checked(self, block: Block) -> NDArray[Any]:
        expected = (*block_shape(block), *self.row)
        rows = np.asarray(self.function(block), self.dtype) if math.prod(expected) else np.zeros(expected, self.dtype)
        if rows.shape != expected:
            raise InputError(f"a function of a block must return shape {expected} here, not {rows.shape}")
        return rows

    def release(self) -> None:
        """Give back the memory that reading a file has taken."""

    def read_all(self) -> NDArray[Any]:
        return self.read(whole(self.shape))

    def _slab_length(self) -> int:
        """Along the first axis."""
        return max(1, _SLAB // max(1, math.prod((*self.shape[1:], *self.row))))

    def slabs(self) -> Iterator[tuple[slice, ...]]:
        """Blocks of bounded size that cover everything, in order."""
        step = self._slab_length()
        for start in range(0, self.shape[0], step):
            yield (slice(start, min(start + step, self.shape[0])), *whole(self.shape[1:]))
            self.release()

    def mapped(self, function: Callable[[NDArray[Any], Block], NDArray[Any]], dtype: Any) -> Source:
        return _Mapped(lambda block: function(self.read(block), block), self.shape, self.row, np.dtype(dtype))

    def part(self, start: int, shape: tuple[int, ...]) -> Source:
        """Consecutive rows of a flat source, arranged in `shape`."""
        return Source(lambda ids: self.read(ids + start), shape, self.row, self.dtype, by_id=True)


class _Mapped(Source):
    def read(self, block: Block) -> NDArray[Any]:
        return self._checked(block)


def _shared_mapping(array: Any) -> mmap.mmap | None:
    """The memory map under an array, unless it is copy-on-write: dropping its pages would then lose changes."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array.base if array.mode != "c" and hasattr(mmap, "MADV_DONTNEED") else None
        array = array.base
    return None


class ArraySource(Source):
    array: NDArray[Any]

    def __init__(self, array: NDArray[Any], ndim: int = 1) -> None:
        super().__init__(array.__getitem__, array.shape[:ndim], array.shape[ndim:], array.dtype)
        self.array = array

    def read(self, block: Block) -> NDArray[Any]:
        """A part of a large file is copied a slab at a time, or the pages around its rows would stay in memory too."""
        mapping = _shared_mapping(self.array) if self.array.size > _SLAB else None
        if mapping is None or (isinstance(block, tuple) and self.array[block].flags.c_contiguous):
            return self.rows(block)
        rows = np.empty((*block_shape(block), *self.row), self.dtype)
        if isinstance(block, tuple):
            self.read_into(rows, block)
            return rows
        ids, step = block.reshape(-1), max(1, _SLAB // math.prod(self.row))
        slabs = (ids // step).astype(np.min_scalar_type(math.prod(self.shape) // step))
        for places in np.split(np.argsort(slabs, kind="stable"), np.cumsum(np.bincount(slabs))[:-1]):
            rows.reshape(len(ids), *self.row)[places] = self.rows(ids[places])
            mapping.madvise(mmap.MADV_DONTNEED)
        return rows

    def release(self) -> None:
        if self.array.size > _SLAB and (mapping := _shared_mapping(self.array)) is not None:
            mapping.madvise(mmap.MADV_DONTNEED)

    def rows(self, block: Block) -> NDArray[Any]:
        """As `read`, but the caller must `release`."""
        if isinstance(block, tuple):
            return np.asarray(self.array[block])
        if self.array.flags.c_contiguous:
            return np.asarray(self.array).reshape(math.prod(self.shape), *self.row).take(block, axis=0)
        return np.asarray(self.array[np.unravel_index(block, self.shape)])

    def part(self, start: int, shape: tuple[int, ...]) -> Source:
        return ArraySource(self.array[start : start + math.prod(shape)].reshape(*shape, *self.row), len(shape))


@dataclass(frozen=True)
class Piece:
    """The rows that one rank holds of an array whose leading shape is `shape`."""

    shape: tuple[int, ...]
    block: Block
    rows: NDArray[Any]

    @property
    def row(self) -> tuple[int, ...]:
        return self.rows.shape[len(block_shape(self.block)) :]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.rows.dtype

    @property
    def complete(self) -> bool:
        return math.prod(block_shape(self.block)) == math.prod(self.shape)

    def place(self, array: NDArray[Any]) -> None:
        target = array if isinstance(self.block, tuple) else array.reshape(math.prod(self.shape), *self.row)
        target[self.block] = self.rows

    def assembled(self) -> NDArray[Any]:
        """The whole array, of a complete piece."""
        return self.rows if isinstance(self.block, tuple) else self._placed()

    def _placed(self) -> NDArray[Any]:
        array = np.empty((*self.shape, *self.row), self.dtype)
        self.place(array)
        return array


def _patched_ids(piece: Patchwork) -> Block:
    return np.concatenate([first + block_ids(box.block, box.shape).reshape(-1) for first, box in piece.boxes])


def _patched_rows(piece: Patchwork) -> NDArray[Any]:
    return np.concatenate([box.rows.reshape(-1, *box.row) for _, box in piece.boxes])


@dataclass(frozen=True)
class Patchwork(Piece):
    """A piece of a lattice's edges: for each direction, its first row and a box of it. Saving it needs no ids."""

    block: Block = field(init=False, default=property(_patched_ids))  # type: ignore[assignment]
    rows: NDArray[Any] = field(init=False, default=property(_patched_rows))  # type: ignore[arg-type]
    boxes: Sequence[tuple[int, Piece]] = ()

    @property
    def row(self) -> tuple[int, ...]:
        return self.boxes[0][1].row

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.boxes[0][1].dtype

    @property
    def complete(self) -> bool:
        return all(box.complete for _, box in self.boxes)

    def place(self, array: NDArray[Any]) -> None:
        flat = array.reshape(math.prod(self.shape), *self.row)
        for first, box in self.boxes:
            box.place(flat[first : first + math.prod(box.shape)].reshape(*box.shape, *self.row))

    def assembled(self) -> NDArray[Any]:
        return self._placed()
