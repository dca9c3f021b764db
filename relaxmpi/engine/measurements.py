"""A run's locality and where its time went, over all ranks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.clock import PHASES
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.ullman import Ending, ullman
from relaxmpi.model.sources import block_shape


def measure_run(machine: Machine, costs: NDArray[np.float64], reductions: int, ending: Ending) -> dict[str, Any]:
    """Collective. `costs` has the seconds, bytes and messages of each round. Only rank 0 gets the list `by_rank`."""
    layout, world = machine.layout, machine.world
    own = {
        "nodes": math.prod(block_shape(layout.block)),
        "largest_degree": layout.largest_degree,
        "cut_ports": layout.cut_ports,
        "bytes_to": machine.exchange.sent_to(),
        "seconds": dict(machine.clock.seconds),
    }
    ranks: list[dict[str, Any]] = world.gather(own)
    by_rank = [{name: rank[name] for name in ("nodes", "bytes_to", "seconds")} for rank in ranks]
    summed = world.on_root(lambda: _summed_up(machine, ranks, costs, reductions))
    return summed | {"ullman": ullman(machine, len(costs), reductions, ending), "by_rank": by_rank}


def _summed_up(
    machine: Machine, ranks: list[dict[str, Any]], costs: NDArray[np.float64], reductions: int
) -> dict[str, Any]:
    time = {}
    for phase in PHASES:
        seconds = [rank["seconds"][phase] for rank in ranks]
        slowest, mean = max(seconds), sum(seconds) / len(ranks)
        imbalance = slowest / mean if mean else 1.0
        time[phase] = {"seconds": slowest, "slowest_rank": seconds.index(slowest), "imbalance": imbalance}
    # Measured rounds can carry labels as well, so the least is what the rule itself sends.
    sent, messages = costs[:, 1:].min(axis=0) if len(costs) else (0, 0)
    locality = {
        "largest_degree": max(rank["largest_degree"] for rank in ranks),
        "cut_edges": sum(rank["cut_ports"] for rank in ranks) // 2,
        "bytes_per_round": int(sent),
        "messages_per_round": int(messages),
        "phases_per_round": len(machine.layout.phases) * len(machine.rule.steps),
        "global_reductions": reductions,
    }
    return {"locality": locality, "time": time}
