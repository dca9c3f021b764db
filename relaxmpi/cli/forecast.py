"""What --dry-run prints."""

from __future__ import annotations

import json

from relaxmpi.engine.options import Options
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.clusters import is_large
from relaxmpi.parallel.hosts import host_memory
from relaxmpi.parallel.probe import Link
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.auto import auto
from relaxmpi.solvers.footprint import check_memory, footprint, leading_rule, show_bytes
from relaxmpi.solvers.plan import Plan
from relaxmpi.studies.calibration import measure_processor
from relaxmpi.studies.prediction import predict

_LINK = Link(2e-6, 10e9)
_HARDWARE_ENTRIES = 1 << 25  # nodes times labels, up to which the whole problem is timed


def print_forecast(
    problem: Problem, rule: Rule | Plan, options: Options, ranks: int, ranks_per_host: int, *, as_json: bool
) -> None:
    """Then refuses the problem, as the run itself would, if it cannot fit."""
    local = leading_rule(rule, problem, options) or leading_rule(auto, problem, options)
    assert local is not None
    needs = footprint(problem, local, options, ranks, in_plan=isinstance(rule, Plan))
    standing = f" standing in for {rule.name}" * (local.name != rule.name)
    timing, told = _round_time(problem, local, options, ranks)
    lines = {
        "predicted for": f"{problem}, rule {local.name}{standing}",
        **needs.lines(ranks_per_host),
        "time per round": told,
    }
    sizes = {"per_rank": needs.per_rank, "per_host": needs.per_host(ranks_per_host)}
    sizes |= {"gathered": needs.gathered, "of_labels": needs.labels, "per_checkpoint": needs.checkpoint}
    figures = {"rule": local.name, "ranks": ranks, "ranks_per_host": ranks_per_host, "host_bytes": host_memory()}
    figures |= {f"predicted_bytes_{name}": size for name, size in sizes.items()} | timing
    print(
        json.dumps(figures) if as_json else "\n".join(f"{name:16} {text}" for name, text in lines.items()), flush=True
    )
    check_memory(problem, rule, options, ranks, ranks_per_host)


def _round_time(problem: Problem, rule: Rule, options: Options, ranks: int) -> tuple[dict[str, float], str]:
    """From a sample that is timed on this core. Traffic is counted only where that needs no pass over all edges."""
    given = {name: getattr(options, name) for name in ("schedule", "dtype", "overlap")}
    if options.hardware is not None and problem.num_nodes * problem.num_labels > _HARDWARE_ENTRIES:
        return {}, "not predicted for a hardware model of this size"
    if options.hardware is not None:  # its lists name nodes and edges, so a sample will not do
        seconds = problem.num_nodes / measure_processor(problem, rule, options).nodes_per_second / ranks
    elif ranks == 1 or is_large(problem.graph):
        seconds = problem.num_nodes / measure_processor(problem, rule, options, ranks).nodes_per_second / ranks
    else:
        timing = predict(problem, rule, ranks, _LINK, partition=options.partition, **given)
        sent = f"{show_bytes(timing['predicted_bytes_per_round'])} in {timing['predicted_messages_per_round']:.0f}"
        link = f"{_LINK.latency * 1e6:g} us and {show_bytes(_LINK.bandwidth)}/s"
        return timing, f"{timing['predicted_seconds_per_round']:.3g} s, sending {sent} messages over links of {link}"
    return {"predicted_seconds_per_round": seconds}, f"{seconds:.3g} s" + ", without exchanges" * (ranks > 1)
