"""Weighted constraint problems in toulbar2's wcsp format, with cost functions given as tables."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from relaxmpi.formats.factors import MAX_ENTRIES, MAX_ORDER, Factors, Words
from relaxmpi.formats.numbers import index_below
from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.model.checks import HUGE
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.vector.native import native

_MOST_LISTED = 2 * MAX_ENTRIES


@native
def _find_functions(values: Reals, starts: Ints, tables: Ints, shared: Ints) -> int:
    """Gives the number that are whole. Each is an arity, nodes, a default cost, a count and that many exceptions.

    A negative arity shares the table, and a negative count takes a shared one. `tables` gets whose each one has.
    """
    offered = 0
    for number in range(len(tables)):
        at = starts[number]
        width = 1 + (index_below(abs(values[at]), MAX_ORDER + 1) if at < len(values) else -1)
        first = at + width + 2
        if not width or first > len(values) or not 0 <= values[first - 2] <= HUGE:
            return number
        takes = values[first - 1] < 0
        count = index_below(abs(values[first - 1]), 1 + (offered if takes else (len(values) - first) // width))
        if count < 0:
            return number
        tables[number], starts[number + 1] = (shared[count - 1], first) if takes else (number, first + count * width)
        if values[at] < 0:
            shared[offered], offered = tables[number], offered + 1
    return len(tables)


@native
def _fill_tables(values: Reals, starts: Ints, counts: Ints, tables: Ints, sources: Ints, costs: Reals) -> int:
    """Gives the place of a faulty value, or 0."""
    for number in range(len(tables)):
        at, owner, order = starts[number], starts[tables[number]], np.int64(abs(values[starts[number]]))
        place = at + order + 3
        if owner != at:
            alike = abs(values[owner]) == order
            for axis in range(1, order + 1 if alike else 0):
                alike &= counts[np.int64(values[at + axis])] == counts[np.int64(values[owner + axis])]
            if not alike:
                return int(place - 1)
        default = values[place - 2]
        for entry in range(sources[number], sources[number + 1]):
            costs[np.uint64(entry)] = default
        while place < starts[number + 1]:
            entry = 0
            for axis in range(1, order + 1):
                length = counts[np.uint64(values[np.uint64(at + axis)])]
                label = index_below(values[np.uint64(place)], length)
                if label < 0:
                    return int(place)
                entry, place = entry * length + label, place + 1
            if not 0 <= values[np.uint64(place)] <= HUGE:
                return int(place)
            costs[np.uint64(sources[number] + entry)], place = values[np.uint64(place)], place + 1
    return 0


def _refuse_function(words: Words, what: str, shared: int) -> None:
    order = abs(words.integer(f"the arity of {what}", -MAX_ORDER, MAX_ORDER))
    words.take(order, f"a node of {what}")
    if words.reals(1, f"the default cost of {what}", -1)[0] < 0:
        raise words.error(f"{what} is given by a keyword, but only tables are read")
    words.take(words.integer(f"the number of tuples of {what}", -shared) * (order + 1), f"the list of tuples of {what}")


def _faulty_value(words: Words, counts: Ints, starts: Ints, tables: Ints, place: int) -> InputError:
    def shape_of(function: int) -> tuple[int, ...]:
        scope = words.values[starts[function] + 1 :][: int(abs(words.values[starts[function]]))]
        return tuple(counts[scope.astype(np.int64)].tolist())

    number = int(starts.searchsorted(place)) - 1
    what, shape, value = f"cost function {number}", shape_of(number), words.values[place]
    if tables[number] != number:
        return words.error(f"{what} reuses a table of shape {shape_of(tables[number])}, but needs {shape}", place)
    if not 0 <= value <= HUGE:
        return words.refusal(place, f"the list of tuples of {what}", 0, HUGE, False)
    last = shape[(place - starts[number] - 2) % (len(shape) + 1)] - 1
    return words.error(f"{what} has the value {value:g} for a variable whose values are 0 to {last}", place)


def read_wcsp(path: Path) -> Problem:
    """A cost of `top` or more forbids."""
    words = Words(path)
    words.take(1, "the problem's name")
    num_nodes, _ = words.integer("the number of variables", 1), words.integer("the largest domain size")
    count, top = words.integer("the number of cost functions"), float(words.reals(1, "the upper bound")[0])
    factors, room = Factors(words, num_nodes), min(count, words.left)
    starts, (tables, shared) = np.full(room + 1, words.taken), np.empty((2, room), np.int64)
    found = _find_functions(words.values, starts, tables, shared)
    starts, tables, words.taken = starts[: found + 1], tables[:found], int(starts[found])
    sizes = factors.read_scopes(starts[:-1], "cost function")
    if sizes.sum() > _MOST_LISTED:
        raise words.error(f"before they are added up, the tables pass the limit of {_MOST_LISTED} entries")
    sources = np.append(0, np.cumsum(sizes * (tables == np.arange(found))))
    costs = np.empty(sources[-1])
    if place := _fill_tables(words.values, starts, factors.counts, tables, sources, costs):
        raise _faulty_value(words, factors.counts, starts, tables, place)
    if found < count:
        _refuse_function(words, f"cost function {found}", int(np.count_nonzero(words.values[starts[:-1]] < 0)))
    words.finish()
    problem = factors.problem(costs, sources[tables], top)
    problem.notes["model"] = f"wcsp, {num_nodes} variables, {count} cost functions, top {top:.17g}"
    return problem
