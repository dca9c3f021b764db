"""Whether a design fits the machine's limits, and what a run on it has cost. All of this is collective."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.design import Design
from relaxmpi.hardware.links import Channel
from relaxmpi.hardware.network import Network
from relaxmpi.hardware.wiring import degree_classes, row_ids, row_phases
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids


def _by_processor(network: Network, values: Ids, combine: np.ufunc, groups: Ids | None = None, count: int = 1) -> Ids:
    """Own nodes' values, combined over each physical processor and group, on all ranks."""
    totals, processors = np.zeros(count * network.count, np.int64), network.processors[network.own_rows()]
    combine.at(totals, processors if groups is None else groups * network.count + processors, values)
    return np.asarray(network.world.reduce(totals, combine)).reshape(count, -1)


def _needs(design: Design, network: Network) -> dict[str, Ids]:
    """Of each own node's processor."""
    classes = degree_classes(network.layout)
    degrees, of_node = classes.degrees, classes.of_node()
    words = design.state_words(degrees) + design.coefficient_words(degrees)
    if network.array is None:
        return {"ports": degrees.sum(axis=1)[of_node], "memory_words": words[of_node]}
    shared, processors = design.shared_words(degrees), network.processors[network.own_rows()]
    private = _by_processor(network, (words - shared)[of_node], np.add)
    memory = private + _by_processor(network, shared[of_node], np.maximum)
    return {"ports": network.array.ports(processors), "memory_words": memory[0, processors]}


def check_limits(design: Design, network: Network) -> dict[str, int]:
    """The most ports and words that a processor needs. A design that needs more than it has is refused."""
    hardware, world, found = network.hardware, network.world, {}
    if network.array is None and hardware.ports is None and hardware.memory_words is None:
        degrees = degree_classes(network.layout).degrees
        needs = degrees.sum(axis=1), design.state_words(degrees) + design.coefficient_words(degrees)
        most = world.maximum(np.array([need.max(initial=0) for need in needs])).tolist()
        return {"ports": most[0], "memory_words": most[1]}
    rows = network.own_rows()
    ids = row_ids(network.layout)[rows]
    for name, need in _needs(design, network).items():
        worst = np.flatnonzero(need == need.max(initial=0))
        first = worst[ids[worst].argmin()] if len(worst) else None
        # The id is negated, so that among equal needs the lowest wins, on any ranks.
        own = (0, 0, 0) if first is None else (int(need[first]), -int(ids[first]), int(network.processors[rows[first]]))
        found[name], negated_id, processor = world.reduce(own, max)
        limit = getattr(hardware, name)
        with world.together():
            if limit is not None and found[name] > limit:
                holder = f"node {design.problem.graph.node_names()[-negated_id]!r}"
                holder = f"processor {processor}, which holds {holder}," if network.array else holder
                what = "ports" if name == "ports" else f"words of memory under rule {design.rule.name}"
                raise InputError(f"the design does not fit: {holder} needs {found[name]} {what}, but {name} is {limit}")
    return found


def _cycles_per_round(design: Design, network: Network) -> int:
    """The clock is set for the worst case: every processor fires, and each colour waits for the slowest."""
    layout, world, width = network.layout, network.world, network.hardware.link_width
    classes, schedule = degree_classes(layout), design.build.schedule
    operations = design.operations(classes.degrees)
    sending = {f: design.sends(f) * (-(-design.bits(f) // width) if width else 1) for f in design.heard}
    if schedule == "sweep":
        computing = world.reduce(int(operations @ classes.counts), int.__add__)
        return computing + round(sum(cycles * design.links(field) for field, cycles in sending.items()))
    colors = len(layout.phases)
    phases = row_phases(layout)[network.own_rows()] if colors > 1 else None
    if network.array is not None:
        slowest = _by_processor(network, operations[classes.of_node()], np.add, phases, colors).max(axis=1)
    else:
        slowest = np.full(colors, 0 if colors > 1 else operations.max(initial=0))
        if phases is not None:
            np.maximum.at(slowest, phases, operations[classes.of_node()])
        slowest = world.maximum(slowest)
    load = network.routes.busiest["messages"] if network.routes else 1
    return int(slowest.sum()) + round(colors * load * sum(sending.values()))


def _traffic(design: Design, network: Network, channels: Mapping[str, Channel], first: int, last: int) -> list[int]:
    """The messages sent, their bits, and their bits times hops. One that is lost was still sent."""
    hardware, totals = network.hardware, np.zeros(3, np.int64)
    uniform = network.routes is None and hardware.threshold is None and not hardware.has("dead")
    for field in design.heard:
        if uniform:
            messages = hops = round(design.sends(field) * design.links(field)) * (last - first)
        else:
            chosen = network.carrying(field)
            if hardware.threshold is not None:
                sent = channels[field].by_sender["sends"][network.sources(field)[chosen]]
            else:
                dies = network.failures["dead"][network.wires.sender[chosen]].astype(np.int64)
                sent = (np.minimum(dies - 1, last) - first).clip(0) * len(design.writers(field))
            messages = sent.sum()
            hops = sent @ network.routes.hops[chosen] if network.routes else messages
        totals += (messages, messages * design.bits(field), hops * design.bits(field))
    return list((totals if uniform else network.world.reduce(totals, np.add)).tolist())


def count_costs(
    design: Design,
    network: Network,
    channels: Mapping[str, Channel],
    firings: NDArray[Any] | None,
    first: int,
    last: int,
) -> dict[str, Any]:
    """Of the rounds after `first`, up to `last`. `firings` is by row, or None if every processor always fires."""
    hardware, classes = network.hardware, degree_classes(network.layout)
    by_class = classes.counts * (last - first)
    if firings is not None:
        by_class = np.bincount(classes.of_node(), network.layout.own(firings).reshape(-1), len(by_class))
    fired = by_class.astype(np.int64)
    own = np.array([fired.sum(), design.operations(classes.degrees) @ fired])
    fired_in_all, operations = network.world.reduce(own, np.add).tolist()
    messages, bits, bit_hops = _traffic(design, network, channels, first, last)
    cycles = _cycles_per_round(design, network) * (last - first)
    cost: dict[str, Any] = {"after_round": first, "rounds": last - first, "firings": fired_in_all}
    cost |= {"operations": operations, "messages": messages, "bits_moved": bits, "bit_hops": bit_hops, "cycles": cycles}
    if hardware.cycle_time is not None:
        cost["seconds"] = cycles * hardware.cycle_time
    if hardware.operation_energy is not None or hardware.bit_energy is not None:
        cost["joules"] = operations * (hardware.operation_energy or 0.0) + bit_hops * (hardware.bit_energy or 0.0)
    return cost
